package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestImportsFlowOneWay(t *testing.T) {
	const module = "github.com/fleetsim/fleetsim/"
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{.ImportPath}} {{join .Deps \" \"}}", module+"...").Output()
	require.NoError(t, err)
	dependencies := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(listing), module, "")) {
		paths := strings.Fields(line)
		dependencies[paths[0]] = paths[1:]
	}

	tests := []struct {
		name             string
		packages, banned []string
	}{
		{"the API server stands alone", []string{"apiserver"}, []string{"sim", "scheduler", "nodes"}},
		{"the scheduler stands alone", []string{"scheduler"}, []string{"sim", "apiserver", "nodes"}},
		{"the nodes stand alone", []string{"nodes"}, []string{"sim", "apiserver", "scheduler"}},
		{"pure packages link no Kubernetes server code", []string{
			"nodes/gpu", "nodes/host", "sim/result", "sim/verdict", "sim/internal/source", "sim/internal/manifest", "sim/internal/scenario", "sim/internal/trace",
			"sim/internal/timeline", "sim/internal/event", "sim/internal/audit", "sim/internal/explain", "sim/internal/metrics",
			"sim/internal/expect", "sim/internal/compare", "sim/internal/report", "sim/internal/settle", "sim/internal/footprint",
		}, []string{"k8s.io/kubernetes"}},
		{"figures come from the event log alone", []string{"sim/internal/metrics"}, []string{"sim/internal/scenario", "sim/internal/observe"}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			checked := 0
			for path, imported := range dependencies {
				if within(path, test.packages) {
					checked++
					assert.Empty(t, slices.DeleteFunc(slices.Clone(imported), func(p string) bool { return !within(p, test.banned) }), "imported by %s", path)
				}
			}
			assert.GreaterOrEqual(t, checked, len(test.packages), "a package has moved")
		})
	}
}

func within(path string, roots []string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return path == root || strings.HasPrefix(path, root+"/") })
}
