package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fleetsim/fleetsim/bench/internal/stack"
	"github.com/fleetsim/fleetsim/sim/result"
)

const scenarioDir = "bench/scenarios"

// bench is one sitting.
type bench struct {
	binary, out, traces string
	scale               float64
	gateRuns            int
	log                 io.Writer
	// done holds a *result.Result by job name, for the cases that share a run.
	done sync.Map
}

// job is one run. Its name is that of its folder of results.
type job struct {
	name, scenario string
	set            []string
	flags          []string
}

// with names a variation of the job.
func (j job) with(suffix string, set ...string) job {
	j.name, j.set = j.name+"-"+suffix, slices.Concat(j.set, set)
	return j
}

func (j job) file() string { return filepath.Join(scenarioDir, j.scenario+".yaml") }

func (j job) arguments(command, out string) []string {
	args := []string{command, j.file(), "--quiet", "--json", "--out", out}
	for _, assignment := range j.set {
		args = append(args, "--set", assignment)
	}
	return append(args, j.flags...)
}

func (b *bench) scaled(n int) int { return max(1, int(math.Round(float64(n)*b.scale))) }

func (b *bench) nodeCount(n int) string { return fmt.Sprintf("fleet.gpu.count=%d", b.scaled(n)) }

func (b *bench) podCount(workload string, n int) string {
	return fmt.Sprintf("workloads.%s.count=%d", workload, b.scaled(n))
}

func (b *bench) burst(scenario string, nodes, pods int) job {
	return job{name: fmt.Sprintf("%s-%dx%d", scenario, nodes, pods), scenario: scenario, set: []string{b.nodeCount(nodes), b.podCount("load", pods)}}
}

func (b *bench) dir(j job) string { return filepath.Join(b.out, j.name) }

// fleetsim returns the binary's stdout. Exit status 1 is a verdict, which the caller reads there.
func (b *bench) fleetsim(ctx context.Context, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, b.binary, args...)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, time.Minute
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil && cmd.ProcessState.ExitCode() != 1 {
		return nil, fmt.Errorf("%s\n%s: %w", strings.TrimSpace(stderr.String()), cmd, err)
	}
	return stdout, nil
}

// run gives a result only if the scenario did what it was meant to, or was cut short on purpose.
func (b *bench) run(ctx context.Context, j job) (*result.Result, error) {
	if r, ok := b.done.Load(j.name); ok {
		return r.(*result.Result), nil
	}
	fmt.Fprintln(b.log, "  running", j.name)
	stdout, err := b.fleetsim(ctx, j.arguments("run", b.dir(j))...)
	if err != nil {
		return nil, err
	}
	r, err := result.Parse(stdout)
	if err != nil {
		return nil, fmt.Errorf("reading the result of %s: %w", j.name, err)
	}
	if !r.Passed && (!r.Capped || r.Audit.Violations > 0 || r.Pods.Rejected > 0) {
		return nil, fmt.Errorf("%s did not pass; see %s", j.name, filepath.Join(b.dir(j), "summary.md"))
	}
	b.done.Store(j.name, r)
	return r, nil
}

// runPair runs two jobs in turn.
func (b *bench) runPair(ctx context.Context, first, second job) (x, y *result.Result, err error) {
	if x, err = b.run(ctx, first); err == nil {
		y, err = b.run(ctx, second)
	}
	return x, y, err
}

// stockRun is a run on a stock stack of its own. The driver's memory is not counted.
type stockRun struct {
	*result.Result
	bootSeconds float64
	memoryBytes int64
}

// runStock does not wait for the controllers if the job only makes nodes, which need none.
func (b *bench) runStock(ctx context.Context, j job, needsControllers bool) (run stockRun, err error) {
	s, err := stack.Start(ctx)
	if err != nil {
		return run, err
	}
	j = j.with("stock")
	defer func() {
		var stopErr error
		run.memoryBytes, stopErr = s.Stop()
		if err = errors.Join(stopErr, err); err == nil {
			figures := fmt.Appendf(nil, "{\"bootSeconds\": %g, \"peakMemoryBytes\": %d}\n", run.bootSeconds, run.memoryBytes)
			err = os.WriteFile(filepath.Join(b.dir(j), "stack.json"), figures, 0o644)
		}
	}()
	if run.bootSeconds = s.Boot.Seconds(); needsControllers {
		if err := s.AwaitControllers(ctx); err != nil {
			return run, err
		}
	}
	// The stack is thrown away, which is quicker than emptying it.
	j.flags = slices.Concat(j.flags, []string{"--against", s.Kubeconfig, "--quiet-period", "3s", "--keep"})
	run.Result, err = b.run(ctx, j)
	return run, err
}

// figure turns what was not measured into NaN, which no arithmetic turns back into a number.
func figure[T int64 | float64](v *T) float64 {
	if v == nil {
		return math.NaN()
	}
	return float64(*v)
}

func speed(r *result.Result) float64 { return figure(r.Throughput.PodsPerSecond) }

func memoryGiB(r *result.Result) float64 { return figure(r.PeakMemoryBytes) / gibibyte }

// playSeconds leaves out the launch, which is the same whatever follows it.
func playSeconds(r *result.Result) float64 {
	return figure(r.WallSeconds) - figure(r.Fleet.ReadySeconds)
}

// describeSpeed says how many pods the figure rests on.
func describeSpeed(r *result.Result) string {
	if r.Capped {
		return fmt.Sprintf("%s pods/s (%d of %d pods, cut off at %.0f s)", number(speed(r)), r.Pods.Running, r.Pods.Submitted, r.SimulatedSeconds)
	}
	return fmt.Sprintf("%s pods/s (%d pods)", number(speed(r)), r.Pods.Submitted)
}

func speedRow(what, nameX string, x *result.Result, nameY string, y *result.Result, goal float64) row {
	return row{what, fmt.Sprintf("%s %s; %s %s", nameX, describeSpeed(x), nameY, describeSpeed(y)), speed(x) / speed(y), "×", atLeast(goal)}
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
