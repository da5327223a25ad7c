package source

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

// MaxDuration is the longest duration, 100 years. Two of them add up without overflow.
const MaxDuration = 36500 * 24 * time.Hour

var (
	durationSyntax = regexp.MustCompile(`^(?:(\d+\.?\d*|\.\d+)d)?((?:(?:\d+\.?\d*|\.\d+)(?:ns|us|µs|ms|s|m|h))*)$`)
	bareNumber     = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)$`)
	longExponent   = regexp.MustCompile(`[eE][-+]?\d{3}`)
	byteUnit       = regexp.MustCompile(`(?i)^([\d.]+) *([kmgtp]) *i? *b?$`)
)

// ParseDuration reads Go's syntax after an optional number of days, as in 1d12h. Its error is a
// Problem without a position.
func ParseDuration(text string) (time.Duration, error) {
	const fix = "write a duration such as 90s, 1h30m or 2d"
	parts := durationSyntax.FindStringSubmatch(text)
	switch {
	case text == "0":
		return 0, nil
	case bareNumber.MatchString(text):
		return 0, Problem{Cause: fmt.Sprintf("the duration %s has no unit", text), Fix: fmt.Sprintf("write %[1]ss, %[1]sm, %[1]sh or %[1]sd", text)}
	case strings.HasPrefix(text, "-"):
		return 0, Problem{Cause: fmt.Sprintf("the duration %s is negative", Quote(text)), Fix: fix}
	case parts == nil || text == "":
		return 0, Problem{Cause: Quote(text) + " is not a duration", Fix: fix}
	}
	daysAsHours, daysErr := time.ParseDuration("0" + parts[1] + "h")
	rest, restErr := time.ParseDuration("0s" + parts[2])
	if daysErr != nil || restErr != nil || rest > MaxDuration || daysAsHours > (MaxDuration-rest)/24 {
		return 0, Problem{Cause: fmt.Sprintf("the duration %s is longer than the limit of 100 years", Quote(text)), Fix: "use a shorter one"}
	}
	return 24*daysAsHours + rest, nil
}

// ParseQuantity reads a Kubernetes quantity. Its error is a Problem without a position.
func ParseQuantity(text string) (resource.Quantity, error) {
	// k8s.io/apimachinery/pkg/api/resource/quantity.go works out a huge exponent digit by digit.
	if len(text) <= 64 && !longExponent.MatchString(text) && strings.ContainsAny(text, "0123456789") {
		if quantity, err := resource.ParseQuantity(text); err == nil {
			return quantity, nil
		}
	}
	fix := "write a number with an optional unit and no spaces, such as 4, 500m or 16Gi"
	if parts := byteUnit.FindStringSubmatch(text); parts != nil {
		unit := strings.ToUpper(parts[2])
		fix = fmt.Sprintf("write %s%si for powers of 1024, or %s%s for powers of 1000", parts[1], unit, parts[1], strings.Replace(unit, "K", "k", 1))
	}
	return resource.Quantity{}, Problem{Cause: Quote(text) + " is not a quantity", Fix: fix}
}
