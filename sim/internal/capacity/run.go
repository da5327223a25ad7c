package capacity

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/report"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/result"
)

// Runner makes one run. Given a watch, it may stop the run once that, or an expect event, shows that it cannot pass.
// It is called from several goroutines, and must return soon after ctx ends.
type Runner func(ctx context.Context, s *scenario.Scenario, watch *Watch) (*Outcome, error)

// Config is how a plan is carried out. None of it changes the answer.
type Config struct {
	Runner Runner
	// Jobs is how many runs may go on at once.
	Jobs  int
	Store Store
	// Progress gets a line for each run.
	Progress io.Writer
}

type finished struct {
	request
	outcome *Outcome
	err     error
}

// flight is a run in progress. One that is dropped holds its core until it has returned.
type flight struct {
	cancel  context.CancelFunc
	dropped bool
}

// Run searches to the end, or until ctx ends. Either way it leaves no run going, and every finished one saved.
func (p *Planner) Run(ctx context.Context, config Config) (*result.Plan, error) {
	p.store = config.Store
	if p.onRealClock() {
		config.Jobs = 1
	}
	flights, done := map[request]*flight{}, make(chan finished)
	land := func() error {
		f := <-done
		flights[f.request].cancel()
		dropped := flights[f.request].dropped
		delete(flights, f.request)
		return p.record(f, dropped, config.Progress)
	}
	drain := func() {
		for _, f := range flights {
			f.dropped = true
			f.cancel()
		}
		for len(flights) > 0 {
			// Nothing waits for these runs, so failing to save one costs only its repeat.
			_ = land()
		}
	}
	defer drain()
	for ctx.Err() == nil {
		needed, ahead := p.wanted(config.Jobs)
		if len(needed) == 0 {
			drain()
			return p.explainMiss(ctx, p.conclude(), config.Runner)
		}
		if i := slices.IndexFunc(needed, func(r request) bool { return r.err != nil }); i >= 0 {
			return nil, fmt.Errorf("running %s: %w", p.label(needed[i].probe), needed[i].err)
		}
		wanted := slices.Concat(needed, ahead)
		for r, f := range flights {
			if !slices.ContainsFunc(wanted, r.serves) {
				f.dropped = true
				f.cancel()
			}
		}
		for _, r := range wanted {
			busy := slices.ContainsFunc(slices.Collect(maps.Keys(flights)), func(other request) bool { return other.serves(r) })
			if !busy && r.err == nil && len(flights) < config.Jobs {
				flights[r] = p.launch(ctx, r, config.Runner, done)
			}
		}
		if err := land(); err != nil {
			return nil, err
		}
	}
	return nil, ctx.Err()
}

// explainMiss finds the causes for a nearest miss whose queue had drained by the end, by running it again up to its worst moment.
func (p *Planner) explainMiss(ctx context.Context, plan *result.Plan, run Runner) (*result.Plan, error) {
	miss := plan.NearestMiss
	if miss == nil || len(miss.Pending) > 0 || p.onRealClock() || plan.Run.Charts == nil || plan.Run.Charts.Series.LongestQueueAtSeconds == nil {
		return plan, nil
	}
	d := p.designs[slices.IndexFunc(p.designs, func(d *design) bool { return d.name == miss.Alternative })]
	var fleet counts
	for _, r := range d.vary {
		fleet = append(fleet, miss.Counts[r.Pool])
	}
	s, at := d.at(fleet, miss.Seed), plan.Run.Charts.Series.LongestQueueAtSeconds
	key := d.identity.key(p.build, s) + "-worst"
	// Rounding must not end the run just before that instant.
	s.Until = new(time.Duration(*at*float64(time.Second)) + time.Microsecond)
	outcome, _, _ := p.store.load(key)
	if outcome == nil || outcome.Result == nil {
		var err error
		if outcome, err = run(ctx, s, nil); err == nil {
			err = p.store.save(key, outcome)
		}
		if err != nil {
			return nil, fmt.Errorf("explaining the nearest miss: %w", err)
		}
	}
	miss.Pending, miss.PendingAtSeconds = outcome.Result.Pending, at
	return plan, nil
}

// serves is true if the outcome of r will do for the other request.
func (r request) serves(other request) bool { return r.probe == other.probe && (r.full || !other.full) }

// onRealClock is true if runs would disturb each other's timings.
func (p *Planner) onRealClock() bool {
	return slices.ContainsFunc(p.designs, func(d *design) bool { return d.scenario.Clock == scenario.RealClock })
}

func (p *Planner) launch(ctx context.Context, r request, run Runner, done chan<- finished) *flight {
	s := r.design.at(r.fleet, p.seeds[r.seed])
	var watch *Watch
	if !r.full && s.Clock == scenario.VirtualClock {
		watch = newWatch(s, r.design.goals, r.design.bySeed[r.seed].pods)
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		outcome, err := run(ctx, s, watch)
		done <- finished{r, outcome, err}
	}()
	return &flight{cancel: cancel}
}

func (p *Planner) record(f finished, dropped bool, progress io.Writer) error {
	switch {
	case f.err != nil && !dropped:
		f.probe.err = f.err
		return nil
	case f.err != nil || f.answers(question{full: true}):
		return nil //nolint:nilerr // A dropped run ends with the error of its cancellation.
	}
	f.settle(f.outcome)
	err := p.store.save(f.key, f.outcome)
	if progress != nil {
		summary := p.summarise(f.probe)
		fmt.Fprintf(progress, "%s: %s\n", report.Plain(p.label(f.probe)), report.Plain(report.ProbeVerdict(&summary)))
	}
	return err
}

// label names a run, as in "mig, h100=4, seed 2".
func (p *Planner) label(run *probe) string {
	label := ""
	if run.design.name != "" {
		label = run.design.name + ", "
	}
	for i, r := range run.design.vary {
		label += fmt.Sprintf("%s=%d, ", r.Pool, run.fleet[i])
	}
	return fmt.Sprintf("%sseed %d", label, p.seeds[run.seed])
}

// Saved counts the runs that have been made or found so far.
func (p *Planner) Saved() (made, reused int) {
	for _, probe := range p.probes {
		if probe.outcome != nil {
			made++
		}
	}
	for _, n := range p.reused {
		reused += n
	}
	return made - reused, reused
}
