package sim

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/fleetsim/fleetsim/scenarios"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/expect"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/internal/worker"
	"github.com/fleetsim/fleetsim/sim/result"
)

// Validate reports every mistake in a scenario without running its workloads. It starts a
// control plane if the scenario has anything that only an API server can judge.
func Validate(ctx context.Context, name string, options Options) error {
	s, _, err := load(ctx, name, options)
	if err == nil && s.Plan != nil {
		err = checkPlan(ctx, name, options)
	}
	if err != nil {
		return err
	}
	for _, note := range s.Notes {
		warn(options.Progress, note.Message)
	}
	warnOfLongWait(s, options.Progress)
	if !needsServer(s) {
		return nil
	}
	job, err := task{Scenario: s, ValidateOnly: true}.job()
	if err != nil {
		return err
	}
	progress := startProgress(name, options)
	defer progress.Stop()
	err = worker.Run(ctx, job, worker.Observer{Log: options.Log, Abort: options.Abort, Record: func(r event.Record, _ []byte) error {
		progress.Note(r, result.Pods{})
		return nil
	}})
	if err != nil {
		return err
	}
	return ctx.Err()
}

// needsServer is false only for a bare fleet: even a plain workload's pod has to pass the server's validation.
func needsServer(s *scenario.Scenario) bool {
	return len(s.Applied()) > 0 || len(s.Workloads) > 0 || len(s.Events) > 0 || len(s.Webhooks) > 0 || s.Cluster.Signer != nil || len(s.Cluster.Gates) > 0 || s.Scheduler.Config != nil
}

// load reads a file or, if there is none of that name, a built-in scenario.
func load(ctx context.Context, name string, options Options) (*scenario.Scenario, *expect.Suite, error) {
	s, err := read(ctx, name, scenario.Options{Set: options.Set, Seed: options.Seed, CheckExpectation: expect.Check})
	if err != nil {
		return nil, nil, err
	}
	suite, err := expect.NewSuite(s)
	return s, suite, err
}

func read(ctx context.Context, name string, options scenario.Options) (*scenario.Scenario, error) {
	return source.Interruptible(ctx, func() (*scenario.Scenario, error) { return find(name, options) })
}

func find(name string, options scenario.Options) (*scenario.Scenario, error) {
	info, err := os.Stat(name)
	// A folder does not hide a built-in scenario, as it would after `run quickstart --out quickstart`.
	if err == nil && !info.IsDir() {
		return scenario.Load(name, options)
	}
	if slices.Contains(scenarios.Names(), name) {
		text, _ := scenarios.Text(name)
		return scenario.Parse(name, text, ".", options)
	}
	if errors.Is(err, fs.ErrNotExist) && !strings.ContainsAny(name, "./") {
		return nil, badInput(name, "there is no such file or built-in scenario", source.Suggest(name, scenarios.Names()))
	}
	return scenario.Load(name, options)
}
