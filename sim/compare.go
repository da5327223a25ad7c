package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/fleetsim/fleetsim/scenarios"
	"github.com/fleetsim/fleetsim/sim/internal/compare"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/result"
)

// CompareOptions changes how two results or scenarios are compared.
type CompareOptions struct {
	// Options applies to each side that is a scenario, whose files go in the subfolder base or new
	// of Out and of Profile. Dump must be empty.
	Options
	// SetBase and SetNew override keys of one side, after Set.
	SetBase, SetNew []string

	// Metrics are paths such as admission.p99Ms, in which * stands for anything. None means the defaults.
	Metrics []string
	// Tolerances are percentages such as "10%" or "admission.p99Ms=25%", applied in order.
	Tolerances []string
	// FailOnNoisy fails the comparison if a metric is too noisy to tell.
	FailOnNoisy bool
}

// Compare judges changed against base. Each is a stored result or a scenario. Scenarios run in turn,
// so that a drift in the machine's speed falls on both alike. An interrupted comparison returns context.Canceled.
func Compare(ctx context.Context, base, changed string, options CompareOptions) (*result.Comparison, error) {
	sides := [2]*side{{role: "base", name: base, set: options.SetBase}, {role: "new", name: changed, set: options.SetNew}}
	for _, s := range sides {
		defer s.discard()
	}
	if err := openSides(ctx, sides, options); err != nil {
		return nil, err
	}
	judge := func() (*result.Comparison, error) {
		return compare.Judge(sides[0].outcome(), sides[1].outcome(),
			compare.Options{Metrics: options.Metrics, Tolerances: options.Tolerances, FailOnNoisy: options.FailOnNoisy})
	}

	// Judging the first round finds a mistaken metric early, and shows how many rounds the metrics need.
	if err := runRound(ctx, sides, 1, options.Repeat); err != nil {
		return nil, err
	}
	c, err := judge()
	if err != nil {
		return nil, err
	}
	rounds := options.Repeat
	if rounds == 0 {
		rounds = compare.RunsFor(c)
	}
	for round := 2; round <= rounds; round++ {
		if err := runRound(ctx, sides, round, rounds); err != nil {
			return nil, err
		}
	}
	if c, err = judge(); err != nil || options.Out == "" {
		return c, err
	}
	for _, s := range sides {
		if s.series != nil {
			err = errors.Join(err, s.series.publish())
		}
	}
	return c, errors.Join(err, publishComparison(options.Out, c))
}

// side is a stored result, or a scenario and its runs.
type side struct {
	role, name string
	set        []string
	stored     *result.Result
	series     *series
}

func openSides(ctx context.Context, sides [2]*side, options CompareOptions) error {
	var problems source.Problems
	if options.Dump != "" {
		problems.Add(source.Position{File: "--dump"}, "a comparison has no single cluster to dump", "dump one side with `fleetsim run`")
	}
	if options.Out != "" {
		prepare(&problems, "--out", options.Out, options.Out, comparisonFile, summaryFile, junitFile, benchmarksFile, htmlFile)
	}
	if err := problems.Err(); err != nil {
		return err
	}
	for _, s := range sides {
		err := s.open(ctx, options.Options)
		if err != nil && !IsBadInput(err) {
			return err
		}
		problems.Merge(source.Position{File: s.name}, err)
	}
	if sides[0].stored != nil && sides[1].stored != nil && (len(options.Set) > 0 || options.Seed != nil || options.Repeat != 0 || options.Profile != "") {
		problems.Add(source.Position{File: sides[1].name}, "both sides are stored results, so --set, --seed, --repeat and --profile would do nothing",
			"give those flags to `fleetsim run`, or compare scenarios")
	}
	return problems.Err()
}

func (s *side) open(ctx context.Context, options Options) (err error) {
	if s.stored, err = source.Interruptible(ctx, func() (*result.Result, error) { return readResult(s.name) }); err != nil {
		return err
	}
	if s.stored != nil {
		if len(s.set) > 0 {
			return badInput("--set-"+s.role, s.name+" is a stored result, and has no keys to set", "name a scenario in its place")
		}
		return nil
	}
	options.Set = slices.Concat(options.Set, s.set)
	for _, dir := range []*string{&options.Out, &options.Profile} {
		if *dir != "" {
			*dir = filepath.Join(*dir, s.role)
		}
	}
	s.series, err = newSeries(ctx, s.name, options)
	return err
}

// readResult reads a result.json, or the folder that holds one. It returns nil for what may be a scenario.
func readResult(path string) (*result.Result, error) {
	info, err := os.Stat(path)
	switch {
	case (err != nil || info.IsDir()) && slices.Contains(scenarios.Names(), path):
		return nil, nil
	case err == nil && info.IsDir():
		path = filepath.Join(path, resultFile)
	case err != nil && filepath.Ext(path) != ".json", filepath.Ext(path) == ".yaml":
		return nil, nil //nolint:nilerr // The scenario's loader reports it.
	}
	data, err := source.ReadFile(nil, path)
	if err == nil {
		data, err = source.Text(path, data)
	}
	if err != nil {
		var problems source.Problems
		problems.Merge(source.Position{File: path}, err)
		return nil, problems
	}
	if !bytes.Contains(data, []byte(`"schemaVersion"`)) && (filepath.Ext(path) != ".json" || bytes.Contains(data, []byte("apiVersion"))) {
		return nil, nil
	}
	r, err := result.Parse(data)
	switch {
	case errors.Is(err, result.ErrNewer):
		return nil, badInput(path, err.Error(), "upgrade fleetsim, or store the result again with this one")
	case err != nil:
		return nil, badInput(path, err.Error(), "store it again with `fleetsim run SCENARIO --out DIR`")
	case r.Partial:
		return nil, badInput(path, "the result is partial, from a run that was interrupted", "run the scenario again to its end")
	}
	return r, nil
}

func (s *side) outcome() compare.Side {
	if s.stored != nil {
		return compare.Side{Source: s.name, Result: s.stored}
	}
	return compare.Side{Source: s.name, Result: s.series.result()}
}

func (s *side) discard() {
	if s.series != nil {
		s.series.discard()
	}
}

// runRound runs each scenario once. The sides take turns to go first. rounds is zero if not yet known.
func runRound(ctx context.Context, sides [2]*side, round, rounds int) error {
	if round%2 == 0 {
		slices.Reverse(sides[:])
	}
	for _, s := range sides {
		if s.series == nil {
			continue
		}
		label := fmt.Sprintf("%s, run %d", s.role, round)
		if rounds > 0 {
			label += fmt.Sprintf(" of %d", rounds)
		}
		if err := s.series.runOnce(ctx, label); err != nil {
			return err
		}
		if s.series.interrupted() {
			return context.Canceled
		}
	}
	return nil
}
