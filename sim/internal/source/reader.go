package source

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Reader takes typed values out of a document and collects the mistakes, so that all can be reported
// together. For a value that is absent or wrong, its methods return their fallback or else zero.
type Reader struct {
	Problems
	// unknown holds the fields that Mapping has refused.
	unknown map[*Value]bool
}

func (r *Reader) mismatch(v *Value, want, fix string) {
	r.Add(v.Position, fmt.Sprintf("%s must be %s, but it is %s", cmp.Or(v.Key, "this item"), want, v.Describe()), fix)
}

// Mapping reports whether v is a mapping, and refuses its keys other than those given.
// what names it in messages, as in "a pool".
func (r *Reader) Mapping(v *Value, what string, keys ...string) bool {
	if v == nil {
		return false
	}
	if v.Kind != Map {
		r.mismatch(v, "a mapping", fmt.Sprintf("write it as {%s: ...}; the keys of %s are %s", keys[0], what, strings.Join(keys, ", ")))
		return false
	}
	for _, field := range v.Items {
		if slices.Contains(keys, field.Key) {
			continue
		}
		if r.unknown == nil {
			r.unknown = map[*Value]bool{}
		}
		r.unknown[field] = true
		fix := Suggest(field.Key, keys)
		if key, _, glued := strings.Cut(field.Key, ":"); glued && slices.Contains(keys, key) {
			fix = "put a space after the colon"
		}
		r.Add(field.Position, fmt.Sprintf("unknown key %s in %s", Quote(field.Key), what), fix)
	}
	return true
}

// Misspells reports whether Mapping has refused a key of v that was meant as one of these.
// Calling that key missing as well would only add noise.
func (r *Reader) Misspells(v *Value, keys ...string) bool {
	return slices.ContainsFunc(v.Items, func(field *Value) bool {
		key, _, _ := strings.Cut(field.Key, ":")
		return r.unknown[field] && Closest(key, keys) != ""
	})
}

// Require returns the value of a key, and reports if the mapping lacks it.
func (r *Reader) Require(v *Value, what, key, example string) *Value {
	found := v.Get(key)
	if found == nil && !r.Misspells(v, key) {
		r.Add(v.Position, fmt.Sprintf("%s has no %s", what, key), fmt.Sprintf("add %s: %s", key, example))
	}
	return found
}

// Entries returns the values of a mapping whose keys are the user's own.
func (r *Reader) Entries(v *Value) []*Value {
	return r.items(v, Map, "a mapping", "write it as {name: value}")
}

// List returns the items of a list.
func (r *Reader) List(v *Value) []*Value {
	return r.items(v, List, "a list", "put each item on its own line after a dash, or write [a, b]")
}

func (r *Reader) items(v *Value, kind Kind, want, fix string) []*Value {
	if v == nil {
		return nil
	}
	if v.Kind != kind {
		r.mismatch(v, want, fix)
		return nil
	}
	return v.Items
}

// OneOrMore returns the items of a list, or a lone value as the only item.
func OneOrMore(v *Value) []*Value {
	switch {
	case v == nil:
		return nil
	case v.Kind == List:
		return v.Items
	}
	return []*Value{v}
}

// scalar returns the text of any scalar as it was written, so that 1.30 stays 1.30.
func (r *Reader) scalar(v *Value, want, fix string) (string, bool) {
	if v == nil {
		return "", false
	}
	if v.Kind == Null || v.Kind == List || v.Kind == Map {
		r.mismatch(v, want, fix)
		return "", false
	}
	return v.Text, true
}

// String reads text.
func (r *Reader) String(v *Value) string {
	text, _ := r.scalar(v, "text", "write it in quotes")
	return text
}

// Choice reads one of the choices, in any letter case.
func Choice[T ~string](r *Reader, v *Value, fallback T, choices ...T) T {
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	fix := "use one of " + strings.Join(names, ", ")
	text, ok := r.scalar(v, "a word", fix)
	if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, text) }); ok && i >= 0 {
		return choices[i]
	} else if ok {
		r.Add(v.Position, fmt.Sprintf("unknown %s %s", v.Key, Quote(text)), fix)
	}
	return fallback
}

// Bool reads true or false, or one of YAML's other words for them.
func (r *Reader) Bool(v *Value, fallback bool) bool {
	const want, fix = "true or false", "write true or false"
	text, ok := r.scalar(v, want, fix)
	if truth, known := booleans[strings.ToLower(text)]; known {
		return truth
	} else if ok {
		r.mismatch(v, want, fix)
	}
	return fallback
}

var (
	decimal       = regexp.MustCompile(`^[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
	withComma     = regexp.MustCompile(`^[-+]?[\d.]+(,[\d.]+)+$`)
	groupedByDots = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}(\.\d{3})+$`)
	leadingZero   = regexp.MustCompile(`^[-+]?0\d+$`)
)

// number returns a decimal number without underscores.
func (r *Reader) number(v *Value, want string) (string, bool) {
	const fix = "write digits alone, such as 8"
	text, ok := r.scalar(v, want, fix)
	switch {
	case !ok:
	case withComma.MatchString(text):
		r.Add(v.Position, fmt.Sprintf("%s: %s is ambiguous: a comma may group digits or mark decimals", v.Key, Quote(text)), "write it without commas, as in 1000 or 1.5")
	case !decimal.MatchString(text):
		r.mismatch(v, want, fix)
	default:
		return strings.ReplaceAll(text, "_", ""), true
	}
	return "", false
}

// Int reads a whole number from least to most.
func (r *Reader) Int(v *Value, fallback, least, most int64) int64 {
	text, ok := r.number(v, "a whole number")
	if !ok {
		return fallback
	}
	n, err := strconv.ParseInt(text, 10, 64)
	f, _ := strconv.ParseFloat(text, 64)
	if err != nil && math.Abs(f) < 1<<53 {
		n, err = int64(f), nil
	}
	span := fmt.Sprintf("give a number from %d to %d", least, most)
	switch {
	case groupedByDots.MatchString(text):
		r.Add(v.Position, fmt.Sprintf("%s: %s is ambiguous: the dot may group digits or mark decimals", v.Key, text), "write digits alone, as in 1000")
	case leadingZero.MatchString(text):
		r.Add(v.Position, fmt.Sprintf("%s: %s is ambiguous: YAML reads a leading zero as octal", v.Key, Quote(text)), "remove the leading zero")
	case f != math.Trunc(f):
		r.mismatch(v, "a whole number", span)
	case err != nil && f > 0 || n > most:
		r.Add(v.Position, fmt.Sprintf("%s is %.30s, past the limit of %d", v.Key, text, most), span)
	case err != nil || n < least:
		r.mismatch(v, fmt.Sprintf("at least %d", least), span)
	default:
		return n
	}
	return fallback
}

// Float reads a number from least to most.
func (r *Reader) Float(v *Value, least, most float64) float64 {
	text, ok := r.number(v, "a number")
	if !ok {
		return 0
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || f < least || f > most {
		r.mismatch(v, fmt.Sprintf("from %g to %g", least, most), "give a number in that range")
		return 0
	}
	return f
}

// Duration reads a duration, and reports whether there is one.
func (r *Reader) Duration(v *Value) (time.Duration, bool) {
	text, ok := r.scalar(v, "a duration", "write a duration such as 90s, 1h30m or 2d")
	if !ok {
		return 0, false
	}
	d, err := ParseDuration(text)
	r.Merge(v.Position, err)
	return d, err == nil
}

// Quantity reads a Kubernetes quantity that is not negative, or returns nil.
func (r *Reader) Quantity(v *Value) *resource.Quantity {
	text, ok := r.scalar(v, "a quantity", "write a quantity such as 4, 500m or 16Gi")
	if !ok {
		return nil
	}
	quantity, err := ParseQuantity(text)
	switch {
	case err != nil:
		r.Merge(v.Position, err)
	case quantity.Sign() < 0:
		r.mismatch(v, "zero or more", "remove the minus sign")
	default:
		return &quantity
	}
	return nil
}
