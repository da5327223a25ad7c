// Package report presents results: on a terminal, as Markdown, JUnit and CSV, and in an output folder.
// Whatever a user wrote stays text in each of them.
package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
)

// Plain puts text on one line, and spells out the characters that a terminal would obey.
func Plain(text string) string {
	var b strings.Builder
	for _, r := range strings.TrimSpace(text) {
		switch {
		case r == '\n' || r == '\t':
			b.WriteByte(' ')
		case unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}

// markdown escapes text for a table cell, a list item or a heading.
func markdown(text string) string {
	var b strings.Builder
	for _, r := range Plain(text) {
		switch {
		case r == '<':
			b.WriteString("&lt;")
		case r == '>':
			b.WriteString("&gt;")
		case r == '&':
			b.WriteString("&amp;")
		case r == '@':
			// GitHub notifies whoever is mentioned, even after a backslash.
			b.WriteString("@&#8203;")
		case strings.ContainsRune("\\`*_[]|#~$!", r):
			b.WriteByte('\\')
			b.WriteRune(r)
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}

const notMeasured = "n/a"

// number shows about three significant digits, and all the digits of a whole number.
func number(v float64) string {
	decimals := 0
	if size := math.Abs(v); size > 0 && size < 100 {
		decimals = min(2-int(math.Floor(math.Log10(size))), 6)
	}
	whole, fraction, _ := strings.Cut(strconv.FormatFloat(v, 'f', decimals, 64), ".")
	for i := len(whole) - 3; i > 0 && whole[i-1] != '-'; i -= 3 {
		whole = whole[:i] + "," + whole[i:]
	}
	if fraction = strings.TrimRight(fraction, "0"); fraction != "" {
		return whole + "." + fraction
	}
	return whole
}

func integer(n int) string { return number(float64(n)) }

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return integer(n) + " " + noun + "s"
}

func optional(v *float64, format func(float64) string) string {
	if v == nil {
		return notMeasured
	}
	return format(*v)
}

func milliseconds(v float64) string { return number(v) + "ms" }

// percentage never rounds to 100 what is not full.
func percentage(v float64) string {
	if v > 99.9 && v < 100 {
		v = 99.9
	}
	return number(v) + "%"
}

func gibibytes(v float64) string { return number(v/(1<<30)) + " GiB" }

func seconds(v float64) string {
	switch {
	case v > 0 && v < 1:
		return milliseconds(1000 * v)
	case v < 60:
		return number(v) + "s"
	}
	var b strings.Builder
	left := int64(math.Round(v))
	for _, unit := range []struct {
		name string
		size int64
	}{{"d", 86400}, {"h", 3600}, {"m", 60}, {"s", 1}} {
		if left >= unit.size {
			fmt.Fprintf(&b, "%d%s", left/unit.size, unit.name)
			left %= unit.size
		}
	}
	return b.String()
}
