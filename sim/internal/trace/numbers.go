package trace

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// Decimal is the mark between the whole and the fractional part of a number.
type Decimal string

// The marks, as a scenario writes them.
const (
	Point Decimal = "point"
	Comma Decimal = "comma"
)

var (
	spacedGroups = strings.NewReplacer(" ", "", "\u00a0", "", "\u202f", "", "'", "", "’", "")
	spacedNumber = regexp.MustCompile(`^\d{1,3}([ \x{a0}\x{202f}'’]\d{3})+([.,]\d+)?$`)
	pointNumber  = regexp.MustCompile(`^((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?$`)
	commaNumber  = regexp.MustCompile(`^((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)([eE][-+]?\d{1,2})?$`)
	withUnit     = regexp.MustCompile(`^(.*\d)\s*([A-Za-z]+)$`)
)

// readings returns the number that text is under each decimal mark that makes sense of it.
func readings(text string) map[Decimal]float64 {
	if text = strings.TrimPrefix(text, "+"); spacedNumber.MatchString(text) {
		text = spacedGroups.Replace(text)
	}
	found := map[Decimal]float64{}
	if f, err := strconv.ParseFloat(strings.ReplaceAll(text, ",", ""), 64); err == nil && pointNumber.MatchString(text) {
		found[Point] = f
	}
	if f, err := strconv.ParseFloat(strings.ReplaceAll(strings.ReplaceAll(text, ".", ""), ",", "."), 64); err == nil && commaNumber.MatchString(text) {
		found[Comma] = f
	}
	return found
}

// numbers reads the numbers of one file.
type numbers struct {
	// chosen is the user's word. seen holds the marks that cells of the file prove.
	chosen Decimal
	seen   map[Decimal]bool
	// commaSeparated files do not come from a locale that writes 1.234 for a thousand.
	commaSeparated bool
}

// learn takes a cell that only one decimal mark explains as evidence for the others.
func (n *numbers) learn(cell string) {
	if !strings.Contains(cell, ",") && (!strings.Contains(cell, ".") || n.seen[Point] && strings.Count(cell, ".") == 1) {
		return
	}
	if parts := withUnit.FindStringSubmatch(cell); parts != nil {
		cell = parts[1]
	}
	if found := readings(cell); len(found) == 1 {
		for mark := range found {
			n.seen[mark] = true
		}
	}
}

// read reports false, and no error, for text that is no number at all.
func (n *numbers) read(text string) (value float64, isNumber bool, err error) {
	if whole, err := strconv.ParseUint(text, 10, 63); err == nil {
		return float64(whole), true, nil
	}
	if whole, fraction, _ := strings.Cut(text, "."); n.chosen != Comma && len(fraction) != 3 && !strings.ContainsFunc(whole+fraction, func(r rune) bool { return r < '0' || r > '9' }) {
		if value, err := strconv.ParseFloat(text, 64); err == nil {
			return value, true, nil // the usual case, without the patterns
		}
	}
	found := readings(text)
	point, isPoint := found[Point]
	comma, isComma := found[Comma]
	switch {
	case strings.HasPrefix(text, "-") && len(readings(text[1:])) > 0:
		return 0, true, mistake(text, "is negative", "correct the cell")
	case len(found) == 0:
		return 0, false, nil
	case n.chosen != "":
		if value, ok := found[n.chosen]; ok {
			return value, true, nil
		}
		return 0, true, mistake(text, fmt.Sprintf("is not a number with a decimal %s", n.chosen), "correct the cell, or the trace's decimal key")
	case !isComma || isPoint && point == comma:
		return point, true, nil
	case !isPoint || n.seen[Comma] && !n.seen[Point]:
		return comma, true, nil
	case !n.seen[Comma] && (n.seen[Point] || n.commaSeparated && strings.Contains(text, ".")):
		return point, true, nil
	}
	return 0, true, ambiguity{mistake(text, fmt.Sprintf("is ambiguous: it may be %v or %v", point, comma), "add decimal: point or decimal: comma to the trace")}
}

// amount reads a number with or without one of the units. bare is the unit of one without, or zero.
func (n *numbers) amount(text string, known units, bare float64) (value float64, isNumber bool, err error) {
	if value, isNumber, err := n.read(text); isNumber {
		return value * bare, true, err
	}
	if parts := withUnit.FindStringSubmatch(text); parts != nil && known[strings.ToLower(parts[2])] > 0 {
		value, isNumber, err = n.read(parts[1])
		return value * known[strings.ToLower(parts[2])], isNumber, err
	}
	return 0, false, nil
}

func mistake(cell, cause, fix string) source.Problem {
	return source.Problem{Cause: source.Quote(cell) + " " + cause, Fix: fix}
}

// ambiguity is a cell that a setting would make clear. It is reported once for its column, and never skipped.
type ambiguity struct{ source.Problem }

func (a ambiguity) Unwrap() error { return a.Problem }
