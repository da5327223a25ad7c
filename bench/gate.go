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

// tally counts the verdicts of one way to use `fleetsim compare`.
type tally struct {
	alarms, undecided, caught int
	slowdowns                 []float64
}

func (t *tally) add(unchanged, slowed judgement) {
	if !unchanged.passed {
		t.alarms++
	} else if unchanged.speed.Verdict == result.TooNoisy {
		t.undecided++
	}
	// The count of policy evaluations gives the change away, so only the verdict on speed counts.
	if slowed.speed.Verdict == result.Worse && !slowed.passed {
		t.caught++
	}
	t.slowdowns = append(t.slowdowns, slowed.slowdownPercent())
}

func (t *tally) rows(way string, policies int) []row {
	trials := len(t.slowdowns)
	return []row{
		{"Gate, " + way + ": a scenario against itself", fmt.Sprintf("%d comparisons; pods/s too noisy to tell in %d", trials, t.undecided),
			float64(t.alarms), " false alarms", atMost(1)},
		{"Gate, " + way + ": a real slowdown", fmt.Sprintf("%d comparisons; %d more policies cost %.0f%% of pods/s (%.0f%% to %.0f%%)",
			trials, policies, median(t.slowdowns), slices.Min(t.slowdowns), slices.Max(t.slowdowns)), float64(t.caught), " caught", atLeast(9)},
	}
}

// gate compares scenarios with the default runs, metrics and tolerances. Each trial's two comparisons
// leave results that were made a minute apart, and those are then compared as stored baselines are.
func (b *bench) gate(ctx context.Context) ([]row, error) {
	plain := b.burst("whole", 30, 240).with("gate")
	policies, err := b.calibrate(ctx, plain)
	if err != nil {
		return nil, err
	}
	var inTurn, stored tally
	for i := range b.scaled(gateTrials) {
		same, slow := plain.with(strconv.Itoa(i)+"-same"), plain.with(strconv.Itoa(i)+"-slow")
		unchanged, err := b.compareInTurn(ctx, same, 0)
		if err != nil {
			return nil, err
		}
		slowed, err := b.compareInTurn(ctx, slow, policies)
		if err != nil {
			return nil, err
		}
		inTurn.add(unchanged, slowed)

		baseline := filepath.Join(b.dir(same), "base")
		if unchanged, err = b.compare(ctx, baseline, filepath.Join(b.dir(slow), "base")); err != nil {
			return nil, err
		}
		if slowed, err = b.compare(ctx, baseline, filepath.Join(b.dir(slow), "new")); err != nil {
			return nil, err
		}
		stored.add(unchanged, slowed)
	}
	return slices.Concat(inTurn.rows("scenarios in turn", policies), stored.rows("stored results", policies)), nil
}

// calibrate finds how many more policies give the slowdown here, taking each to add the same time to a pod.
func (b *bench) calibrate(ctx context.Context, plain job) (policies int, err error) {
	const tried, most = 12, 200
	slowed, err := b.compareInTurn(ctx, plain.with("calibration"), tried)
	if err != nil {
		return 0, err
	}
	lost := slowed.slowdownPercent() / 100
	if !(lost > 0) {
		return tried, nil
	}
	perPolicy := lost / (1 - lost) / tried
	return int(min(max(math.Round(slowdown/(1-slowdown)/perPolicy), 1), most)), nil
}

// compareInTurn compares the job with itself under extra policies.
func (b *bench) compareInTurn(ctx context.Context, j job, extra int) (judgement, error) {
	fmt.Fprintln(b.log, "  comparing", j.name)
	args := []string{j.file(), j.file(), "--quiet", "--out", b.dir(j)}
	for _, assignment := range j.set {
		args = append(args, "--set", assignment)
	}
	if extra > 0 {
		file, err := b.writePolicies(extra)
		if err != nil {
			return judgement{}, err
		}
		args = append(args, "--set-new", "manifests=["+strconv.Quote(file)+"]")
	}
	if b.gateRuns > 0 {
		args = append(args, "--repeat", strconv.Itoa(b.gateRuns))
	}
	return b.compare(ctx, args...)
}

// writePolicies writes the scenario's usual manifests, and further copies of one policy.
func (b *bench) writePolicies(extra int) (file string, err error) {
	const copied = "security-defaults"
	manifests := []string{"apiVersion: v1\nkind: Namespace\nmetadata: {name: ml, labels: {team: research}}\n"}
	for _, name := range []string{"team-label", copied} {
		policy, err := fixtures.Policies.ReadFile("policies/" + name + ".yaml")
		if err != nil {
			return "", err
		}
		manifests = append(manifests, string(policy))
		for i := 0; name == copied && i < extra; i++ {
			manifests = append(manifests, string(bytes.ReplaceAll(policy, []byte(copied), fmt.Appendf(nil, "%s-%d", copied, i))))
		}
	}
	file = filepath.Join(b.out, fmt.Sprintf("policies-%d.yaml", extra))
	return file, os.WriteFile(file, []byte(strings.Join(manifests, "---\n")), 0o644)
}

// judgement is a comparison's outcome, and its verdict on speed.
type judgement struct {
	passed bool
	speed  result.Change
}

func (j judgement) slowdownPercent() float64 { return -figure(j.speed.ChangePercent) }

func (b *bench) compare(ctx context.Context, args ...string) (judgement, error) {
	stdout, err := b.fleetsim(ctx, append([]string{"compare", "--json"}, args...)...)
	if err != nil {
		return judgement{}, err
	}
	c, err := result.ParseComparison(stdout)
	if err != nil {
		return judgement{}, err
	}
	i := slices.IndexFunc(c.Metrics, func(m result.Change) bool { return m.Metric == throughput })
	if i < 0 {
		return judgement{}, fmt.Errorf("the comparison of %s has no %s", c.New.Source, throughput)
	}
	return judgement{c.Passed, c.Metrics[i]}, nil
}
