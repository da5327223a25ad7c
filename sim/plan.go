package sim

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/fleetsim/fleetsim/sim/internal/capacity"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/expect"
	"github.com/fleetsim/fleetsim/sim/internal/footprint"
	"github.com/fleetsim/fleetsim/sim/internal/report"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/result"
)

const probesFolder = "probes"

// PlanOptions changes how a plan is carried out. The zero value uses all cores, in silence.
type PlanOptions struct {
	// Set and Seed are as in Options. An alternative's own changes come after Set.
	Set  []string
	Seed *int64
	// Seeds, if not zero, replaces plan.seeds with that many, from the scenario's seed on.
	Seeds int

	// Out is a folder for result.json, the reports and the saved probes. Without it, probes
	// are kept in the user's cache folder until the plan is done.
	Out string
	// Jobs is how many runs go on at once. Zero means one for each core. Fewer do while memory is short.
	Jobs int
	// Shard of Shards is the part of the alternatives and seeds to search. Shards 0 and Shards are the same one.
	Shard, Shards int
	// Merge names the Out folders of other plans, such as shards, whose probes are to be used.
	Merge []string

	// Progress gets a line for each run, and Log the logs of Kubernetes and etcd. Log must be safe for concurrent use.
	Progress, Log io.Writer
}

// Plan finds the cheapest counts for the pools in a scenario's plan.vary with which every expectation holds.
//
// That no fleet fits is not an error: see Plan.Found. An interrupted plan returns context.Canceled, and the
// same call resumes it. If only the output files could not be written, Plan returns both the plan and an error.
func Plan(ctx context.Context, name string, options PlanOptions) (*result.Plan, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	alternatives, err := loadAlternatives(ctx, name, options.Set, options.Seed)
	if err != nil {
		return nil, err
	}
	seeds := alternatives[0].Plan.Seeds
	if options.Seeds > 0 {
		seeds = scenario.Seeds(alternatives[0].Seed, options.Seeds)
	}
	build, err := buildIdentity()
	if err != nil {
		return nil, err
	}
	planner, err := capacity.NewPlanner(alternatives, seeds, capacity.Shard{Index: options.Shard, Count: options.Shards}, build)
	if err != nil {
		return nil, err
	}
	config := capacity.Config{Jobs: options.Jobs, Progress: options.Progress}
	if config.Jobs == 0 {
		config.Jobs = runtime.GOMAXPROCS(0)
	}
	if config.Progress == nil {
		config.Progress = io.Discard
	}
	memory, err := shareMemory(alternatives, config.Jobs, config.Progress)
	if err != nil {
		return nil, err
	}
	config.Runner = prober{memory, options.Log}.probe
	if config.Store, err = options.openStore(planner.Name(), config.Progress); err != nil {
		return nil, err
	}

	fmt.Fprintf(config.Progress, "Planning %s: %s, %s.\n", report.Plain(alternatives[0].Name), report.Plural(len(alternatives), "design"), report.Plural(len(seeds), "seed"))
	plan, err := planner.Run(ctx, config)
	made, reused := planner.Saved()
	fmt.Fprintf(config.Progress, "%s made, and %d found saved.\n", report.Plural(made, "run"), reused)
	switch {
	case err != nil && config.Store.Dir != "" && made+reused > 0:
		fmt.Fprintln(config.Progress, "The same command goes on from here.")
		return nil, err
	case err != nil:
		return nil, err
	case options.Out == "":
		return plan, os.RemoveAll(config.Store.Dir)
	}
	return plan, report.Publish(options.Out, append(planReports(plan), report.File{Name: resultFile, Write: plan.WriteJSON})...)
}

// WritePlanSummary writes a plan for a terminal.
func WritePlanSummary(w io.Writer, p *result.Plan) error { return report.PlanSummary(w, p) }

func (o PlanOptions) check() error {
	var problems source.Problems
	add := func(wrong bool, flag, cause, fix string) {
		if wrong {
			problems.Add(source.Position{File: flag}, cause, fix)
		}
	}
	add(o.Seeds < 0 || o.Seeds > scenario.MaxSeeds, "--seeds", fmt.Sprintf("a plan cannot use %d seeds", o.Seeds), fmt.Sprintf("give a number from 1 to %d", scenario.MaxSeeds))
	add(o.Jobs < 0, "--jobs", fmt.Sprintf("%d runs cannot go on at once", o.Jobs), "give 1 or more")
	add(o.Shard < 0 || o.Shard > o.Shards, "--shard", fmt.Sprintf("there is no shard %d of %d", o.Shard, o.Shards), "number them from 1 to N, or from 0 to N-1")
	add(o.Shards > 1 && o.Out == "", "--shard", "a shard's work would be lost without a folder to keep it in", "add --out DIR, and give that folder to --merge later")
	return problems.Err()
}

// loadAlternatives reads the scenario once for each alternative, or just once if it names none.
func loadAlternatives(ctx context.Context, name string, set []string, seed *int64) ([]*scenario.Scenario, error) {
	var all []*scenario.Scenario
	var problems source.Problems
	for i, count := 0, 1; i < count; i++ {
		s, err := read(ctx, name, scenario.Options{Set: set, Seed: seed, CheckExpectation: expect.Check, Alternative: &i})
		if err == nil && s.Plan == nil {
			problems.Add(source.Position{File: name, Line: 1}, "the scenario has no plan", "say which pools to size, as in plan: {vary: {POOL: {min: 1, max: 100}}}")
		} else if err == nil {
			count, all = max(1, len(s.Plan.Alternatives)), append(all, s)
			_, err = expect.NewSuite(s)
		}
		if err != nil && !IsBadInput(err) {
			return nil, err
		}
		problems.Merge(source.Position{File: name}, err)
	}
	return all, problems.Err()
}

// checkPlan finds the mistakes that only reading the scenario for a plan brings out.
func checkPlan(ctx context.Context, name string, options Options) error {
	alternatives, err := loadAlternatives(ctx, name, options.Set, options.Seed)
	if err == nil {
		_, err = capacity.NewPlanner(alternatives, []int64{alternatives[0].Seed}, capacity.Shard{}, "")
	}
	return err
}

// openStore finds an unwritable or mistaken folder before a run is spent.
func (o PlanOptions) openStore(plan string, progress io.Writer) (capacity.Store, error) {
	var store capacity.Store
	var problems source.Problems
	for _, dir := range o.Merge {
		probes := filepath.Join(dir, probesFolder)
		if info, err := os.Stat(probes); err != nil || !info.IsDir() {
			problems.Add(source.Position{File: "--merge"}, report.Plain(dir)+" holds no folder of probes", "name the --out folder of a shard")
		}
		store.Others = append(store.Others, probes)
	}
	if err := problems.Err(); err != nil {
		return store, err
	}
	if o.Out != "" {
		store.Dir = filepath.Join(o.Out, probesFolder)
		prepare(&problems, "--out", o.Out, o.Out, resultFile, junitFile, summaryFile, probesFile, htmlFile)
		prepare(&problems, "--out", o.Out, store.Dir)
		return store, problems.Err()
	}
	cache, err := os.UserCacheDir()
	if err == nil {
		store.Dir = filepath.Join(cache, "fleetsim", "plan-"+plan)
		err = report.Prepare(store.Dir)
	}
	if err != nil {
		store.Dir = ""
		fmt.Fprintf(progress, "Without --out this plan cannot be resumed, because there is no cache folder to write to: %v.\n", err)
	}
	return store, nil
}

// buildIdentity tells one simulator from another: by its version, or by its bytes if it was built from changed files.
func buildIdentity() (string, error) {
	e := Environment()
	if strings.HasPrefix(e.Fleetsim, "v") && !strings.HasSuffix(e.Fleetsim, "+dirty") && !strings.HasPrefix(e.Fleetsim, "v0.0.0-00010101") {
		return e.Fleetsim + " " + e.Kubernetes, nil
	}
	digest := sha256.New()
	path, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("identifying this build: %w", err)
	}
	self, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("identifying this build: %w", err)
	}
	_, err = io.Copy(digest, self)
	return fmt.Sprintf("%x", digest.Sum(nil)), errors.Join(err, self.Close())
}

// hopeless ends a run that can no longer pass, and says why.
type hopeless string

func (h hopeless) Error() string { return string(h) }

// prober makes a plan's runs.
type prober struct {
	memory *footprint.Shared
	log    io.Writer
}

// probe is the plan's capacity.Runner.
func (p prober) probe(ctx context.Context, s *scenario.Scenario, watch *capacity.Watch) (*capacity.Outcome, error) {
	suite, err := expect.NewSuite(s)
	if err != nil {
		return nil, err
	}
	bytes, err := p.memory.Take(ctx, footprint.Of(s))
	if err != nil {
		return nil, err
	}
	defer p.memory.GiveBack(bytes)
	// A cancelled probe is of no use, so its worker need not explain its backlog.
	runs := &series{scenario: s, suite: suite, memoryBytes: bytes, options: Options{Log: p.log, Abort: ctx.Done()}}
	if watch != nil {
		runs.review = func(r event.Record, scorecard *expect.Scorecard) error {
			why := watch.Hopeless(r)
			if why == "" && r.Checkpoint != nil {
				why = scorecard.Missed(r.Checkpoint.Event)
			}
			if why != "" {
				return hopeless(why)
			}
			return nil
		}
	}
	var made run
	err = runs.replay(ctx, s.Name, &made)
	if why, stopped := errors.AsType[hopeless](err); stopped {
		return &capacity.Outcome{Stopped: string(why)}, nil
	}
	if err == nil && made.result.Partial {
		// The worker alone may have been sent a signal, as when a Job's pod is evicted.
		err = context.Canceled
	}
	return &capacity.Outcome{Result: made.result}, err
}
