package simtest_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/sim/simtest"
)

// forgetMain makes the test binary behave as one with no TestMain.
const forgetMain = "SIMTEST_FORGET_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(forgetMain) == "" {
		simtest.Init()
	}
	os.Exit(m.Run())
}

func TestForgettingMainIsAClearError(t *testing.T) {
	if os.Getenv(forgetMain) != "" {
		simtest.Start(t, "")
		return
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), forgetMain+"=1")
	out, err := cmd.CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(out), "func TestMain(m *testing.M) { simtest.Main(m) }")
}

// recording is a test that keeps its failures to itself.
type recording struct {
	testing.TB
	failures string
}

func (r *recording) Error(args ...any) { r.failures += fmt.Sprint(args...) }

func (r *recording) Fatal(args ...any) {
	r.Error(args...)
	runtime.Goexit()
}

// failuresOf returns what running the scenario would fail a test with.
func failuresOf(t *testing.T, body string) string {
	r, done := &recording{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		simtest.Run(r, simtest.Scenario(t, header+body))
	}()
	<-done
	return r.failures
}

const header = "apiVersion: fleetsim/v1\nkind: Scenario\nname: test\n"

func TestAFailedExpectationFailsTheTest(t *testing.T) {
	assert.Contains(t, failuresOf(t, "fleet: [{name: cpu, count: 1}]\nexpect: [fleet.nodes == 2]\n"), "fleet.nodes == 2")
}

func TestAPluginThatWasNotRegisteredIsAClearError(t *testing.T) {
	config, err := filepath.Abs("testdata/consumer/scheduler.yaml")
	require.NoError(t, err)
	assert.Contains(t, failuresOf(t, fmt.Sprintf("fleet: [{name: cpu, count: 1}]\nscheduler: {config: %q}\n", config)), "register it with simtest.Main")
}

// The module names fleetsim alone, and takes all else from the module cache.
func TestASeparateModuleNeedsNoReplaceForKubernetes(t *testing.T) {
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	module := t.TempDir()
	require.NoError(t, os.CopyFS(module, os.DirFS("testdata/consumer")))
	sums, err := os.ReadFile(filepath.Join(root, "go.sum"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(module, "go.sum"), sums, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(module, "go.mod"), fmt.Appendf(nil,
		"module example.com/consumer\n\ngo 1.26.0\n\nrequire %[1]s v0.0.0\n\nreplace %[1]s => %[2]q\n", "github.com/fleetsim/fleetsim", root), 0o600))

	cmd := exec.CommandContext(t.Context(), "go", "test", "-mod=mod", "-vet=off", "-count=1", "-v", ".")
	cmd.Dir, cmd.Env = module, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(out), "--- PASS: TestTeamsKeepToTheirPools/virtual")
	assert.Contains(t, string(out), "--- PASS: TestPodGetsItsCards")
}
