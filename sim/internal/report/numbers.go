package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

const notMeasured = "n/a"

// Number shows about three significant digits, and all the digits of a whole number.
func Number(v float64) string {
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

func integer(n int) string { return Number(float64(n)) }

// Plural writes a count and its noun.
func Plural(n int, noun string) string {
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

// Milliseconds writes a latency.
func Milliseconds(v float64) string { return Number(v) + "ms" }

// Percentage never rounds to 100 what is not full.
func Percentage(v float64) string {
	if v > 99.9 && v < 100 {
		v = 99.9
	}
	return Number(v) + "%"
}

func gibibytes(v float64) string { return Number(v/(1<<30)) + " GiB" }

// Seconds writes a length of time, as in 1h30m.
func Seconds(v float64) string {
	switch {
	case v > 0 && v < 1:
		return Milliseconds(1000 * v)
	case v < 60:
		return Number(v) + "s"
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
