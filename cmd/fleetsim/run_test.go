package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/scenarios"
	"github.com/fleetsim/fleetsim/sim/result"
)

const (
	takingTurns = "clock: virtual\nworkloads: [{name: job, count: 3, duration: 1h, gpu: {count: 1}}]\n"
	endless     = "workloads: [{name: job, count: 100, arrival: {rate: 1/h}, gpu: {count: 1}}]\n"
)

func TestBuiltInScenariosMeetTheirExpectations(t *testing.T) {
	smaller := map[string][]string{
		"whole-gpu-1000":    {"fleet.h100.count=10", "workloads.train.count=30"},
		"mig-inference":     {"fleet.h100.count=3", "workloads.large.count=5", "workloads.medium.count=10", "workloads.small.count=15"},
		"admission-latency": {"workloads.web.count=20", "workloads.serve.count=5"},
	}
	for _, name := range []string{"policies-0", "policies-1", "policies-10", "policies-50", "webhook"} {
		smaller[name] = []string{"workloads.web.count=5"}
	}
	listing := start(t, "scenarios").exits(exitPassed).stdout.String()
	for _, name := range scenarios.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// A printed copy must work on its own.
			args := []string{"run", "--json", write(t, "copy.yaml", start(t, "scenarios", name).exits(exitPassed).stdout.String())}
			for _, set := range smaller[name] {
				args = append(args, "--set", set)
			}
			r := start(t, args...).exits(exitPassed).result()
			assert.Equal(t, name, r.Scenario)
			assert.NotEmpty(t, r.Expectations)
			assert.Regexp(t, name+` +\w`, listing)
			assert.Contains(t, listing, r.Description)
		})
	}
}

func TestTwoRunsAtOnceWriteTheSameFiles(t *testing.T) {
	t.Parallel()
	file, first, second := scenarioFile(t, takingTurns+"expect: [wait.maxSeconds == 0]"), t.TempDir(), t.TempDir()
	extras := t.TempDir()
	a := start(t, "run", file, "--out", first, "--dump", filepath.Join(extras, "dump.json"), "--profile", extras)
	b := start(t, "run", file, "--out", second, "--json", "--quiet", "--repeat", "2", "--set", "expect=[]")
	a.exits(exitFailed)
	b.exits(exitPassed)

	assert.Contains(t, a.stdout.String(), "wait.maxSeconds = 3600")
	assert.Equal(t, []string{"events.jsonl", "junit.xml", "pods.csv", "report.html", "result.json", "summary.md"}, filesIn(t, first))
	assert.Contains(t, read(t, first, "junit.xml"), `failures="1"`)
	assert.Equal(t, 3, strings.Count(read(t, first, "events.jsonl"), `"podBound"`))
	assert.Equal(t, read(t, first, "pods.csv"), read(t, second, "pods.csv"))
	assert.Regexp(t, `\njob-2,default,job,l4-0,gpu-\d,0,3600,3600,7200,succeeded,\n$`, read(t, first, "pods.csv"))
	assert.Equal(t, []string{"cpu.pprof", "dump.json", "heap.pprof", "launch.pprof"}, filesIn(t, extras))
	assert.True(t, json.Valid([]byte(read(t, extras, "dump.json"))))

	assert.Empty(t, b.stderr.String())
	assert.Equal(t, b.stdout.String(), read(t, second, "result.json"))
	assert.Len(t, b.result().Repeats.Runs, 2)
	assert.Equal(t, 3600.0, b.result().Repeats.Medians["wait.maxSeconds"].Median)
}

func TestValidateAsksTheServer(t *testing.T) {
	t.Parallel()
	bad := scenarioFile(t, "manifests:\n- apiVersion: v1\n  kind: Namespace\n  metadata: {name: Not_A_Name}\n")
	i := start(t, "validate", bad, "quickstart").exits(exitBadInput)
	assert.Contains(t, i.stderr.String(), "s.yaml:8")
	assert.Equal(t, "quickstart: ok\n", i.stdout.String())
}

func TestAnInterruptGivesAPartialResult(t *testing.T) {
	for name, c := range map[string]struct {
		stage     string
		signal    os.Signal
		wantNodes int
	}{
		"Ctrl-C during the replay":          {"replaying", os.Interrupt, 1},
		"Ctrl-C while the fleet is created": {"creating the fleet", os.Interrupt, 0},
		"SIGTERM during the set-up":         {"starting", syscall.SIGTERM, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			out := t.TempDir()
			i := start(t, "run", scenarioFile(t, endless), "--out", out)
			i.await(c.stage)
			worker := i.worker()
			require.NoError(t, i.cmd.Process.Signal(c.signal))
			assert.Contains(t, i.exits(exitInterrupted).stdout.String(), "partial")
			assert.False(t, alive(worker))

			r, err := result.Parse([]byte(read(t, out, "result.json")))
			require.NoError(t, err)
			assert.True(t, r.Partial)
			assert.False(t, r.Passed)
			assert.GreaterOrEqual(t, r.Fleet.Nodes, c.wantNodes)
		})
	}
}

func TestASecondInterruptEndsAWorkerThatIsStuck(t *testing.T) {
	t.Parallel()
	i := start(t, "run", scenarioFile(t, endless), "--json")
	i.await("starting")
	worker := i.worker()
	require.NoError(t, syscall.Kill(worker, syscall.SIGSTOP))
	require.NoError(t, i.cmd.Process.Signal(os.Interrupt))
	i.await("Ctrl-C again")
	require.NoError(t, i.cmd.Process.Signal(os.Interrupt))
	assert.True(t, i.exits(exitInterrupted).result().Partial)
	assert.False(t, alive(worker))
}

func TestAKilledWorkerIsAnErrorThatKeepsEarlierResults(t *testing.T) {
	t.Parallel()
	earlier := write(t, "result.json", "earlier")
	i := start(t, "run", scenarioFile(t, endless), "--out", filepath.Dir(earlier))
	i.await("starting")
	require.NoError(t, syscall.Kill(i.worker(), syscall.SIGKILL))
	assert.Contains(t, i.exits(exitBroken).stderr.String(), "the worker process was killed")
	assert.Equal(t, []string{"result.json"}, filesIn(t, filepath.Dir(earlier)))
	assert.Equal(t, "earlier", read(t, earlier))
}

func TestAKilledParentTakesItsWorkerAndFolderWithIt(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	i := start(t, "run", scenarioFile(t, endless), "--out", out)
	i.await("replaying")
	worker := i.worker()
	require.NotEmpty(t, filesIn(t, i.temp))
	require.NoError(t, i.cmd.Process.Kill())
	i.wait()
	require.Eventually(t, func() bool { return !alive(worker) }, time.Minute, 20*time.Millisecond)
	assert.Empty(t, filesIn(t, i.temp))
	assert.Empty(t, filesIn(t, out))
}

// worker finds the one child of the invocation.
func (i *invocation) worker() int {
	i.t.Helper()
	children, err := exec.Command("pgrep", "-P", strconv.Itoa(i.cmd.Process.Pid)).Output()
	require.NoError(i.t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(children)))
	require.NoError(i.t, err)
	return pid
}

// alive is false for a zombie, which in a container may never be reaped.
func alive(pid int) bool {
	state, err := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(pid)).Output()
	return err == nil && !strings.HasPrefix(strings.TrimSpace(string(state)), "Z")
}

func TestValidateWarnsOfWhatARunWouldIgnoreOrWaitFor(t *testing.T) {
	t.Parallel()
	file := scenarioFile(t, "until: 3h\nworkloads: [{name: w, count: 2, arrival: {rate: 1/h}, duration: 30m}]\nevents: [{at: 4h, failNodes: {pool: l4}}]")
	said := start(t, "validate", file).exits(exitPassed).stderr.String()
	assert.Contains(t, said, "takes at least 3h0m0s on the real clock")
	assert.Contains(t, said, "s.yaml:7: the run ends at 3h0m0s, before this failNodes")

	said = start(t, "validate", file, "--set", "events=[]").exits(exitPassed).stderr.String()
	assert.Contains(t, said, "takes at least 1h30m0s on the real clock")

	said = start(t, "validate", file, "--set", "events=[]", "--set", "clock=real").exits(exitPassed).stderr.String()
	assert.NotContains(t, said, "warning")
}
