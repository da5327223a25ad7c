// Package simtest starts simulated clusters and replays scenarios inside `go test`, in the manner of envtest.
//
// Each cluster runs in a copy of the test binary, so the package needs a TestMain:
//
//	func TestMain(m *testing.M) { simtest.Main(m) }
//
//	func TestOperator(t *testing.T) {
//		cluster := simtest.Start(t, "testdata/fleet.yaml")
//		startOperator(t, cluster.Config())
//	}
package simtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/fleetsim/fleetsim/scheduler"
	"github.com/fleetsim/fleetsim/sim"
	"github.com/fleetsim/fleetsim/sim/internal/worker"
	"github.com/fleetsim/fleetsim/sim/result"
)

// Plugin is a scheduler plugin that a scenario's scheduler.config can enable by name.
// It runs in the cluster's process, and shares no memory with the test.
type Plugin struct {
	Name string
	New  scheduler.PluginFactory
}

// Main registers the plugins, runs the tests and exits. Call it from TestMain, before any set-up
// that a cluster's process should not repeat. For set-up after it, call Init.
func Main(m *testing.M, plugins ...Plugin) {
	Init(plugins...)
	os.Exit(m.Run())
}

// Init is Main for a TestMain that runs the tests itself. In a cluster's process it never returns.
func Init(plugins ...Plugin) {
	for _, plugin := range plugins {
		if err := scheduler.RegisterPlugin(plugin.Name, plugin.New); err != nil {
			fmt.Fprintln(os.Stderr, "simtest:", err)
			os.Exit(2)
		}
	}
	sim.ServeWorker()
}

// Run replays a scenario file or a built-in scenario, with PATH=VALUE overrides. The test fails if the
// scenario cannot run, and goes on as failed if one of its expectations or the audit fails.
func Run(t testing.TB, scenario string, set ...string) *result.Result {
	t.Helper()
	r, err := sim.Run(t.Context(), scenario, sim.Options{Set: set})
	check(t, err)
	judge(t, r)
	return r
}

// Cluster is a running control plane and its fleet. Its methods fail the test that started it.
type Cluster struct {
	t          testing.TB
	up         *sim.Cluster
	kubeconfig string
	stopped    atomic.Bool
}

// Start returns a scenario's cluster once it is ready, as `fleetsim up` would, or a small GPU fleet if the
// scenario is "". It is stopped when the test ends, after the clean-ups that are registered later.
func Start(t testing.TB, scenario string, set ...string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	var err error
	// The test's context ends ahead of its clean-ups, which may still need the cluster.
	c.up, err = sim.Up(context.WithoutCancel(t.Context()), scenario, sim.UpOptions{Options: sim.Options{Set: set}, Kubeconfig: c.kubeconfig})
	check(t, err)
	t.Cleanup(func() { c.Stop() })
	return c
}

// Config returns a new client configuration for an administrator.
func (c *Cluster) Config() *rest.Config { return c.up.Config() }

// Kubeconfig is the path of the same as a file, for kubectl, Helm and other processes.
func (c *Cluster) Kubeconfig() string { return c.kubeconfig }

// Settle returns once the cluster has done all that the writes so far call for, as sim.Cluster.Settle does.
func (c *Cluster) Settle() {
	c.t.Helper()
	check(c.t, c.up.Settle(context.WithoutCancel(c.t.Context())))
}

// Status gives the cards, allocations, taints and pending causes now.
func (c *Cluster) Status() *result.Status {
	c.t.Helper()
	status, err := c.up.Status(context.WithoutCancel(c.t.Context()))
	check(c.t, err)
	return status
}

// Stop ends the cluster and returns the result of all that happened in it, judged as by Run.
func (c *Cluster) Stop() *result.Result {
	c.t.Helper()
	r, err := c.up.Stop()
	if !c.stopped.Swap(true) {
		check(c.t, err)
		judge(c.t, r)
	}
	return r
}

// Scenario writes a scenario's text to a temporary file, and returns the path. Paths in it must be absolute.
func Scenario(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "scenario.yaml")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func check(t testing.TB, err error) {
	t.Helper()
	switch {
	case errors.Is(err, worker.ErrNotServed):
		t.Fatal("simtest: a cluster runs in a copy of the test binary, which needs this in its package:\n\n\tfunc TestMain(m *testing.M) { simtest.Main(m) }")
	case err != nil:
		t.Fatal("simtest: ", err)
	}
}

func judge(t testing.TB, r *result.Result) {
	t.Helper()
	if !r.Passed {
		var summary strings.Builder
		check(t, sim.WriteSummary(&summary, r))
		t.Error("simtest: the scenario did not pass\n" + summary.String())
	}
}
