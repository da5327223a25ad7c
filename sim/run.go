package sim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"

	"github.com/fleetsim/fleetsim/sim/internal/compare"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/expect"
	"github.com/fleetsim/fleetsim/sim/internal/metrics"
	"github.com/fleetsim/fleetsim/sim/internal/remote"
	"github.com/fleetsim/fleetsim/sim/internal/report"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/worker"
	"github.com/fleetsim/fleetsim/sim/result"
)

const maxRepeat = 1000

// Run replays a scenario file, or a built-in scenario by name.
//
// A failed expectation is not an error: see Result.Passed. Nor is cancelling ctx once the scenario has been
// read, which gives a Result marked Partial. If only the output files could not be written, or another
// control plane could not be cleaned up, Run returns both the result and an error.
func Run(ctx context.Context, name string, options Options) (*result.Result, error) {
	s, err := newSeries(ctx, name, options)
	if err != nil {
		return nil, err
	}
	defer s.discard()
	runs := max(1, options.Repeat)
	for i := 1; i <= runs && !s.interrupted() && s.uncleaned == nil; i++ {
		label := s.scenario.Name
		if runs > 1 {
			label += fmt.Sprintf(", run %d of %d", i, runs)
		}
		if err := s.runOnce(ctx, label); err != nil {
			return nil, err
		}
	}
	return s.result(), errors.Join(s.publish(), s.uncleaned)
}

// series is the runs of one scenario.
type series struct {
	scenario *scenario.Scenario
	suite    *expect.Suite
	options  Options
	finished []result.Run
	// shown is the run that the reports describe: one that was interrupted, else the first that failed, else the first.
	shown *run
	// memoryBytes is a run's share of a machine that has several going, or zero.
	memoryBytes int64
	// review, if set, sees each record once it has been judged. An error ends the run.
	review func(event.Record, *expect.Scorecard) error
	// These are for another control plane: the way in, the current run's label, and a failure to clean up.
	kubeconfig []byte
	target     *remote.Target
	uncleaned  error
	// serve, if set, keeps the cluster up, and is called once it is ready.
	serve func(event.Serving) error
}

// run is what one worker leaves behind. Its pods and events are kept only for an output folder.
type run struct {
	result *result.Result
	pods   []*metrics.Pod
	events *report.Spool
}

// newSeries finds every mistake that can be found without a worker.
func newSeries(ctx context.Context, name string, options Options) (*series, error) {
	if options.Repeat < 0 || options.Repeat > maxRepeat {
		return nil, badInput("--repeat", fmt.Sprintf("a scenario cannot run %d times", options.Repeat), fmt.Sprintf("give a number from 1 to %d", maxRepeat))
	}
	s, suite, err := load(ctx, name, options)
	if err != nil {
		return nil, err
	}
	kubeconfig, err := options.Against.open(s, options.Repeat)
	if err != nil {
		return nil, err
	}
	if options.Against == nil {
		warnOfLongWait(s, options.Progress)
		if err := fitMemory(s, options.Progress); err != nil {
			return nil, err
		}
	}
	if err := prepareOutputs(options); err != nil {
		return nil, err
	}
	return &series{scenario: s, suite: suite, options: options, kubeconfig: kubeconfig}, nil
}

func (s *series) interrupted() bool { return s.shown != nil && s.shown.result.Partial }

func (s *series) discard() {
	if s.shown != nil {
		s.shown.events.Discard()
	}
}

func (s *series) runOnce(ctx context.Context, label string) (err error) {
	latest := &run{}
	if s.options.Out != "" {
		if latest.events, err = report.NewSpool(s.options.Out); err != nil {
			return fmt.Errorf("starting events.jsonl: %w", err)
		}
	}
	replay := s.replay
	if s.options.Against != nil {
		replay = s.replayAgainst
	}
	if err := replay(ctx, label, latest); err != nil {
		latest.events.Discard()
		return err
	}
	if !latest.result.Partial {
		s.finished = append(s.finished, compare.RunOf(latest.result))
	}
	if s.shown == nil || latest.result.Partial || s.shown.result.Passed && !latest.result.Passed {
		s.discard()
		s.shown = latest
	} else {
		latest.events.Discard()
	}
	return nil
}

// replay runs a worker, and folds its log into the run.
func (s *series) replay(ctx context.Context, label string, into *run) error {
	drafts := report.Drafts{}
	defer drafts.Discard()
	job, err := s.job(drafts)
	if err != nil {
		return err
	}
	fold, scorecard := metrics.New(onTarget(foldConfig(s.scenario), s.target)), s.suite.NewScorecard()
	progress := startProgress(label, s.options)
	stopProgress := sync.OnceFunc(progress.Stop)
	defer stopProgress()
	finished := false
	err = worker.Run(ctx, job, worker.Observer{Log: s.options.Log, Abort: s.options.Abort, Record: func(r event.Record, line []byte) error {
		if r.Serving != nil {
			stopProgress()
			return s.serve(*r.Serving)
		}
		fold.Add(r)
		progress.Note(r, fold.Counts())
		finished = finished || r.Finished != nil
		if r.Checkpoint != nil {
			scorecard.Checkpoint(r.Checkpoint.Event, fold.Result())
		}
		if s.review != nil {
			if err := s.review(r, scorecard); err != nil {
				return err
			}
		}
		if into.events != nil {
			if _, err := into.events.Write(line); err != nil {
				return fmt.Errorf("writing events.jsonl in %s: %w", s.options.Out, err)
			}
		}
		return nil
	}})
	switch {
	case err == nil && !finished:
		err = errors.New("the worker stopped before the end of the scenario")
	case err == nil:
		err = drafts.Publish()
	}
	// A worker killed for not stopping still leaves the log so far.
	if err != nil && !errors.Is(err, ctx.Err()) {
		return namingDestinations(err, drafts)
	}
	into.result = fold.Final()
	scorecard.Conclude(into.result)
	if into.events != nil {
		into.pods = fold.Pods()
	}
	return nil
}

func (s *series) job(drafts report.Drafts) (worker.Job, error) {
	t := task{Serve: s.serve != nil, Scenario: s.scenario, Against: s.target}
	if s.options.Dump != "" {
		t.DumpPath = drafts.Add(s.options.Dump)
	}
	job, err := t.job()
	job.MemoryBytes = s.memoryBytes
	if dir := s.options.Profile; dir != "" {
		draft := func(name string) string { return drafts.Add(filepath.Join(dir, name)) }
		job.Profiles = &worker.Profiles{Launch: draft(launchProfileFile), CPU: draft(cpuProfileFile), Heap: draft(heapProfileFile)}
	}
	return job, err
}

func (s *series) result() *result.Result {
	r := s.shown.result
	if len(s.finished) > 1 || len(s.finished) == 1 && r.Partial {
		r.Repeats = compare.Summarise(s.finished)
	}
	return r
}

func foldConfig(s *scenario.Scenario) metrics.Config {
	config := metrics.Config{
		Scenario: s.Name, Description: s.Description, Seed: s.Seed,
		Virtual: s.Clock == scenario.VirtualClock, EnforceAudit: s.Audit == scenario.AuditFail,
		Environment: Environment(),
	}
	config.Environment.EmulatedVersion = s.Cluster.EmulatedVersion
	config.Environment.SchedulerProfile = string(s.Scheduler.Profile)
	config.Environment.ClientLimits = string(s.Cluster.ClientLimits)
	for _, w := range s.Workloads {
		config.Workloads = append(config.Workloads, w.Name)
	}
	for _, note := range s.Notes {
		config.Notes = append(config.Notes, result.Finding(note))
	}
	return config
}

func startProgress(label string, options Options) *report.Progress {
	w := options.Progress
	if w == nil {
		w = io.Discard
	}
	// Logs would break up a line that redraws itself.
	return report.StartProgress(w, label, options.Log != nil)
}
