package main

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetsim/fleetsim/fixtures"
	"github.com/fleetsim/fleetsim/sim/result"
)

const (
	gateTrials = 10
	// slowdown is the share of pods/s that the extra policies are meant to cost.
	slowdown   = 0.3
	throughput = "throughput.podsPerSecond"
)

// gate judges stored results with the default metrics and tolerances, as a CI job with a stored
// baseline does. That is harder than interleaved runs, and lets two comparisons share one base.
func (b *bench) gate(ctx context.Context) ([]row, error) {
	plain := b.burst("whole", 30, 240).with("gate")
	policies, err := b.calibrate(ctx, plain)
	if err != nil {
		return nil, err
	}
	slow, err := b.withPolicies(plain, policies)
	if err != nil {
		return nil, err
	}
	trials, alarms, caught, undecided := b.scaled(gateTrials), 0, 0, 0
	var changes []float64
	for i := range trials {
		trial := strconv.Itoa(i)
		same, base, worse := plain.with(trial+"-same"), plain.with(trial+"-base"), slow.with(trial)
		for _, j := range []job{same, base, worse} {
			if _, err := b.medianSpeed(ctx, j, b.gateRuns); err != nil {
				return nil, err
			}
		}
		unchanged, steady, err := b.compare(ctx, base, same)
		if err != nil {
			return nil, err
		}
		_, slowed, err := b.compare(ctx, base, worse)
		if err != nil {
			return nil, err
		}
		if !unchanged.Passed {
			alarms++
		} else if steady.Verdict == result.TooNoisy {
			undecided++
		}
		// The count of policy evaluations gives the change away, so only the verdict on speed counts.
		if slowed.Verdict == result.Worse && !slowed.Passed {
			caught++
		}
		changes = append(changes, -figure(slowed.ChangePercent))
	}
	sides := fmt.Sprintf("%d comparisons of %d runs a side", trials, b.gateRuns)
	return []row{
		{"Gate: a scenario against itself", fmt.Sprintf("%s; pods/s too noisy to tell in %d", sides, undecided), float64(alarms), " false alarms", atMost(1)},
		{"Gate: a real slowdown", fmt.Sprintf("%s; %d more policies cost %.0f%% of pods/s (%.0f%% to %.0f%%)",
			sides, policies, median(changes), slices.Min(changes), slices.Max(changes)), float64(caught), " caught", atLeast(9)},
	}, nil
}

// calibrate finds how many more policies give the slowdown here, taking each to add the same time to a pod.
func (b *bench) calibrate(ctx context.Context, plain job) (policies int, err error) {
	const tried, most = 12, 200
	slow, err := b.withPolicies(plain, tried)
	if err != nil {
		return 0, err
	}
	before, err := b.medianSpeed(ctx, plain.with("calibration"), b.scaled(repeats))
	if err != nil {
		return 0, err
	}
	after, err := b.medianSpeed(ctx, slow.with("calibration"), b.scaled(repeats))
	if err != nil {
		return 0, err
	}
	if !(after < before) {
		return tried, nil
	}
	perPolicy := (before/after - 1) / tried
	return int(min(max(math.Round(slowdown/(1-slowdown)/perPolicy), 1), most)), nil
}

func (b *bench) medianSpeed(ctx context.Context, j job, runs int) (float64, error) {
	j.flags = []string{"--repeat", strconv.Itoa(runs)}
	r, err := b.run(ctx, j)
	switch {
	case err != nil:
		return 0, err
	case r.Repeats == nil:
		return speed(r), nil
	}
	return r.Repeats.Medians[throughput].Median, nil
}

// withPolicies gives the scenario its usual manifests, and further copies of one policy.
func (b *bench) withPolicies(j job, extra int) (job, error) {
	const copied = "security-defaults"
	manifests := []string{"apiVersion: v1\nkind: Namespace\nmetadata: {name: ml, labels: {team: research}}\n"}
	for _, name := range []string{"team-label", copied} {
		policy, err := fixtures.Policies.ReadFile("policies/" + name + ".yaml")
		if err != nil {
			return j, err
		}
		manifests = append(manifests, string(policy))
		for i := 0; name == copied && i < extra; i++ {
			manifests = append(manifests, string(bytes.ReplaceAll(policy, []byte(copied), fmt.Appendf(nil, "%s-%d", copied, i))))
		}
	}
	file := filepath.Join(b.out, fmt.Sprintf("policies-%d.yaml", extra))
	return j.with(fmt.Sprintf("slow%d", extra), "manifests=["+strconv.Quote(file)+"]"), os.WriteFile(file, []byte(strings.Join(manifests, "---\n")), 0o644)
}

// compare returns the whole comparison, and its verdict on speed.
func (b *bench) compare(ctx context.Context, base, changed job) (*result.Comparison, *result.Change, error) {
	stdout, err := b.fleetsim(ctx, "compare", b.dir(base), b.dir(changed), "--json", "--out", b.dir(changed.with("comparison")))
	if err != nil {
		return nil, nil, err
	}
	c, err := result.ParseComparison(stdout)
	if err != nil {
		return nil, nil, err
	}
	i := slices.IndexFunc(c.Metrics, func(m result.Change) bool { return m.Metric == throughput })
	if i < 0 {
		return nil, nil, fmt.Errorf("the comparison of %s has no %s", changed.name, throughput)
	}
	return c, &c.Metrics[i], nil
}
