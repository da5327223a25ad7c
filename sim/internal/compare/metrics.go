package compare

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// The default tolerances, in percent.
const (
	noisyTolerance = 10
	exactTolerance = 5
)

// defaultMetrics is short, since each noisy metric makes the test of every other one stricter.
func defaultMetrics(virtual bool) []string {
	exact := []string{"pods.pending", "pods.rejected", "counts.*"}
	if virtual {
		return append([]string{"wait.p50Seconds", "wait.p99Seconds"}, exact...)
	}
	return append([]string{"throughput.podsPerSecond", "admission.p50Ms", "admission.p99Ms", "request.p99Ms", "wait.p99Seconds", "peakMemoryBytes"}, exact...)
}

var (
	higherIsBetter = regexp.MustCompile(`^throughput\.|^tokens\.verified|(^|\.)pods\.(running|succeeded)$|^gpu\.(allocatedPercent|meanAllocatedPercent|allocatedHours)$`)
	// ofTheMachine is noisy on either clock, and ofTheScenario on neither.
	ofTheMachine  = regexp.MustCompile(`^(wallSeconds|peakMemoryBytes|fleet\.readySeconds)$`)
	ofTheScenario = regexp.MustCompile(`^(counts|pods|audit|fleet)\.|\.pods\.[a-z]+$|\.(count|unfinished|matched|mutated|denied|failed|ignored|notFound)$`)
	// ofServedPods goes unmeasured when pods are not served, which is worse than any value.
	ofServedPods = regexp.MustCompile(`^throughput\.podsPerSecond$|(^|\.)(wait|startup)\.\w+Seconds$`)
	bracketed    = regexp.MustCompile(`\["([^"]*)"\]`)
)

func isExact(metric string, virtual bool) bool {
	return !ofTheMachine.MatchString(metric) && (virtual || ofTheScenario.MatchString(metric))
}

// matcher matches metrics against a name in which * stands for anything. Brackets, as in expectations, read as dots.
func matcher(pattern string) *regexp.Regexp {
	quoted := regexp.QuoteMeta(strings.ToValidUTF8(bracketed.ReplaceAllString(pattern, ".$1"), "?"))
	return regexp.MustCompile("^" + strings.ReplaceAll(quoted, `\*`, ".*") + "$")
}

func matching(pattern string, metrics []string) []string {
	m := matcher(pattern)
	return slices.DeleteFunc(slices.Clone(metrics), func(metric string) bool { return !m.MatchString(metric) })
}

// choose expands the user's patterns, or the defaults, over the metrics that either side measured.
func choose(patterns, measured []string, virtual bool) ([]string, error) {
	var problems source.Problems
	for _, pattern := range patterns {
		if len(matching(pattern, measured)) > 0 {
			continue
		}
		fix := "name a figure of the results, such as admission.p99Ms, or several, as in 'counts.*'"
		if near := source.Closest(pattern, measured); near != "" {
			fix = "did you mean " + near + "?"
		}
		problems.Add(source.Position{File: "--metric"}, "neither side measured "+source.Quote(pattern), fix)
	}
	if len(patterns) == 0 {
		patterns = defaultMetrics(virtual)
	}
	var chosen []string
	seen := map[string]bool{}
	for _, pattern := range patterns {
		for _, metric := range matching(pattern, measured) {
			if !seen[metric] {
				chosen, seen[metric] = append(chosen, metric), true
			}
		}
	}
	return chosen, problems.Err()
}

// tolerances gives each metric the last setting that matches it, or its default.
func tolerances(settings, metrics []string, virtual bool) (map[string]float64, error) {
	allowed := map[string]float64{}
	for _, metric := range metrics {
		allowed[metric] = noisyTolerance
		if isExact(metric, virtual) {
			allowed[metric] = exactTolerance
		}
	}
	var problems source.Problems
	flag := source.Position{File: "--tolerance"}
	for _, setting := range settings {
		pattern, amount, named := strings.Cut(setting, "=")
		if !named {
			pattern, amount = "*", setting
		}
		digits, hasUnit := strings.CutSuffix(amount, "%")
		percent, err := strconv.ParseFloat(digits, 64)
		// Without a unit, 0.1 could mean a tenth or a tenth of a percent.
		if err != nil || !(percent >= 0) || math.IsInf(percent, 0) || !hasUnit && percent > 0 && percent <= 1 {
			problems.Add(flag, source.Quote(amount)+" is not a percentage", "write it as 10%, or for one metric as admission.p99Ms=25%")
			continue
		}
		matched := matching(pattern, metrics)
		if len(matched) == 0 {
			problems.Add(flag, fmt.Sprintf("%s is not among the metrics compared", source.Quote(pattern)), source.Suggest(pattern, metrics))
		}
		for _, metric := range matched {
			allowed[metric] = percent
		}
	}
	return allowed, problems.Err()
}
