package capacity

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/sim/result"
)

func TestReleasedProbesHoldTheRunsOfTheirPlan(t *testing.T) {
	const folder = "../../../fixtures/stored/v1/plan"
	data, err := os.ReadFile(filepath.Join(folder, "result.json"))
	require.NoError(t, err)
	plan, err := result.ParsePlan(data)
	require.NoError(t, err)
	store := Store{Others: []string{filepath.Join(folder, "probes")}}
	files, err := os.ReadDir(store.Others[0])
	require.NoError(t, err)
	require.Len(t, files, len(plan.Probes))

	byNodes := map[int]*result.Result{}
	for _, file := range files {
		outcome, _, skipped := store.load(strings.TrimSuffix(file.Name(), ".json"))
		require.NoError(t, skipped)
		byNodes[outcome.Result.Fleet.Nodes] = outcome.Result
	}
	for _, probe := range plan.Probes {
		require.Contains(t, byNodes, probe.Nodes)
		assert.Equal(t, probe.Passed, byNodes[probe.Nodes].Passed)
		assert.Equal(t, *probe.Wait, byNodes[probe.Nodes].Wait)
	}
	want, err := json.Marshal(plan.Run)
	require.NoError(t, err)
	got, err := json.Marshal(byNodes[plan.Best.Nodes])
	require.NoError(t, err)
	assert.JSONEq(t, string(want), string(got))
}
