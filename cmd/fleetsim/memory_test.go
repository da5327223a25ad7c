package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAFleetThatCannotFitInMemoryIsRefusedUpFront(t *testing.T) {
	t.Setenv("FLEETSIM_MEMORY", "512Mi")
	file := write(t, "s.yaml", `apiVersion: fleetsim/v1
kind: Scenario
fleet:
- name: h100
  count: 4000
  gpu: {model: H100-80GB, count: 8, mode: mig}
workloads: [{name: job, count: 1, gpu: {count: 1}}]
expect: [pods.pending == 0]
plan: {vary: {h100: {min: 3000, max: 4000}}}
`)
	for _, args := range [][]string{
		{"run", file}, {"plan", file}, {"compare", "quickstart", file}, {"up", file, "--kubeconfig", filepath.Join(t.TempDir(), "config")},
	} {
		t.Run(args[0], func(t *testing.T) {
			assert.Regexp(t, `^\S+s.yaml:5: the run needs about [\d.]+ GiB of memory, and FLEETSIM_MEMORY allows 0.5 GiB.*\n  fix: use fewer nodes`,
				start(t, args...).exits(exitBadInput).stderr.String())
		})
	}
}

func TestARunThatMayNotFitIsWarnedAboutFirst(t *testing.T) {
	t.Setenv("FLEETSIM_MEMORY", "512Mi")
	// A real clock's until may or may not come before the pods do. Here it does.
	i := start(t, "run", "--json", scenarioFile(t, "until: 10ms\nworkloads: [{name: job, count: 9000}]"))
	i.exits(exitPassed)
	assert.True(t, strings.HasPrefix(i.stderr.String(), "warning: "), &i.stderr)
	assert.Contains(t, findingsOf(i.result()), "memory")
}
