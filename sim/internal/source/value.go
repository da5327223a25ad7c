package source

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Kind is the type of a Value, by the rules of YAML 1.1, which kubectl follows.
type Kind int

// The kinds.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Map
)

// Value is a piece of a document, with aliases and merge keys expanded. A nil *Value is one that is absent.
type Value struct {
	// Position is that of the value's key, if it has one.
	Position
	Key  string // empty outside a mapping
	Kind Kind
	// Text is a scalar as it was written, without quotes.
	Text string
	// Items holds a list's items or a mapping's values, in file order.
	Items []*Value
}

// Get returns the value of a key, or nil if it is absent or null.
func (v *Value) Get(key string) *Value {
	if v == nil || v.Kind != Map {
		return nil
	}
	for _, item := range v.Items {
		if item.Key == key && item.Kind != Null {
			return item
		}
	}
	return nil
}

// Scalar returns the text of a scalar, and an empty string for anything else.
func (v *Value) Scalar() string {
	if v == nil || v.Kind == Null {
		return ""
	}
	return v.Text
}

// Describe names the value for a message.
func (v *Value) Describe() string {
	switch v.Kind {
	case Null:
		return "empty"
	case List:
		return "a list"
	case Map:
		return "a mapping"
	case Bool:
		return "the boolean " + v.Text
	case Number:
		return "the number " + strings.Trim(Quote(v.Text), `"`)
	}
	return Quote(v.Text)
}

// Outline records where the value's fields are.
func (v *Value) Outline() *Outline {
	outline := &Outline{Line: v.Line}
	for i, item := range v.Items {
		inner := item.Outline()
		if item.File != v.File {
			inner.File = item.File
		} else if item.Line == v.Line && inner.Fields == nil {
			continue
		}
		if outline.Fields == nil {
			outline.Fields = map[string]*Outline{}
		}
		if v.Kind == Map {
			outline.Fields[item.Key] = inner
		} else {
			outline.Fields[strconv.Itoa(i)] = inner
		}
	}
	return outline
}

// JSON converts the value as kubectl would, with keys sorted.
func (v *Value) JSON() []byte { return v.appendJSON(nil) }

func (v *Value) appendJSON(out []byte) []byte {
	switch v.Kind {
	case Null:
		return append(out, "null"...)
	case Bool:
		return strconv.AppendBool(out, booleans[v.Text])
	case Number:
		number, _ := jsonNumber(v.Text)
		return append(out, number...)
	case String:
		return appendString(out, v.Text)
	}
	brackets, items := "[]", v.Items
	if v.Kind == Map {
		brackets, items = "{}", slices.SortedFunc(slices.Values(items), func(a, b *Value) int { return strings.Compare(a.Key, b.Key) })
	}
	out = append(out, brackets[0])
	for i, item := range items {
		if i > 0 {
			out = append(out, ',')
		}
		if v.Kind == Map {
			out = append(appendString(out, item.Key), ':')
		}
		out = item.appendJSON(out)
	}
	return append(out, brackets[1])
}

func appendString(out []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // a string always encodes
	return append(out, quoted...)
}

var booleans = map[string]bool{
	"true": true, "True": true, "TRUE": true, "false": false, "False": false, "FALSE": false,
	"yes": true, "Yes": true, "YES": true, "y": true, "Y": true, "no": false, "No": false, "NO": false, "n": false, "N": false,
	"on": true, "On": true, "ON": true, "off": false, "Off": false, "OFF": false,
}

// Plain is the value of text written without quotes.
func Plain(at Position, text string) *Value {
	v := &Value{Position: at, Kind: String, Text: text}
	if _, ok := booleans[text]; ok {
		v.Kind = Bool
	} else if _, ok := jsonNumber(text); ok {
		v.Kind = Number
	} else if slices.Contains([]string{"", "~", "null", "Null", "NULL"}, text) {
		v.Kind = Null
	}
	return v
}

// jsonNumber rewrites a YAML 1.1 number, in which 0644 is octal and underscores group digits.
func jsonNumber(text string) (string, bool) {
	if text == "" || !strings.ContainsRune("0123456789+-.", rune(text[0])) {
		return "", false
	}
	text = strings.ReplaceAll(text, "_", "")
	if n, err := strconv.ParseInt(text, 0, 64); err == nil {
		return strconv.FormatInt(n, 10), true
	}
	if n, err := strconv.ParseUint(text, 0, 64); err == nil {
		return strconv.FormatUint(n, 10), true
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsInf(f, 0) || strings.ContainsAny(text, "xX") {
		return "", false
	}
	encoded, err := json.Marshal(f)
	return string(encoded), err == nil
}
