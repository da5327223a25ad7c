package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/sim/result"
)

// kept returns a copy of what users of the first release keep, for commands to write into.
func kept(t *testing.T) (at func(name string) string) {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("../../fixtures/stored/v1")))
	return func(name string) string { return filepath.Join(dir, name) }
}

// assertSameColumns lets a table gain columns at its end alone, since scripts count them.
func assertSameColumns(t *testing.T, released, now string) {
	t.Helper()
	before, _, _ := strings.Cut(released, "\n")
	after, _, _ := strings.Cut(now, "\n")
	assert.True(t, strings.HasPrefix(after+",", before+","), "the columns were %s, and are %s", before, after)
}

func TestStoredFoldersAreDrawnAgain(t *testing.T) {
	t.Parallel()
	at := kept(t)
	for folder, want := range map[string]string{"run": "wait.maxSeconds = 0", "plan": "3 l4 nodes", "comparison": "wait.p99Seconds"} {
		start(t, "report", at(folder)).exits(exitPassed)
		for _, file := range []string{"report.html", "summary.md", "junit.xml"} {
			assert.Contains(t, read(t, at(folder), file), want, "%s/%s", folder, file)
		}
	}
}

func TestAStoredBaselineStillGatesItsScenario(t *testing.T) {
	t.Parallel()
	at := kept(t)
	gate := []string{"compare", at("run"), at("scenario.yaml"), "--metric", "wait.*", "--metric", "pods.pending", "--out", at("now")}
	start(t, gate...).exits(exitPassed)
	assertSameColumns(t, read(t, at("run/pods.csv")), read(t, at("now/new/pods.csv")))
	assert.Contains(t, start(t, append(gate, "--set-new", "fleet.l4.count=2")...).exits(exitFailed).stdout.String(), "worse: wait.")
}

func TestAStoredPlanIsTakenUpAgain(t *testing.T) {
	t.Parallel()
	at := kept(t)
	released, err := result.ParsePlan([]byte(read(t, at("plan/result.json"))))
	require.NoError(t, err)
	table := read(t, at("plan/probes.csv"))

	merged := start(t, "plan", at("scenario.yaml"), "--json", "--jobs", "1", "--out", at("merged"), "--merge", at("plan")).exits(exitPassed).plan()
	assert.Equal(t, released.Best, merged.Best)
	assert.Contains(t, strings.Join(merged.Warnings, "\n"), "this build of fleetsim", "another build's runs prove nothing about this one")

	resumed := start(t, "plan", at("scenario.yaml"), "--json", "--jobs", "1", "--out", at("plan"), "--merge", at("merged")).exits(exitPassed).plan()
	assert.Equal(t, released.Best, resumed.Best)
	assert.Empty(t, resumed.Warnings)
	assertSameColumns(t, table, read(t, at("plan/probes.csv")))
}

func TestAStoredImportRuns(t *testing.T) {
	t.Parallel()
	r := start(t, "run", kept(t)("imported/scenario.yaml"), "--json").exits(exitPassed).result()
	assert.Equal(t, result.Pods{Submitted: 4, Running: 4}, r.Pods)
	assert.Equal(t, 3, r.Fleet.Nodes)
	assert.Equal(t, 6, r.Fleet.GPUs)
	assert.Equal(t, new(50.0), r.GPU.AllocatedPercent)
	assert.Equal(t, 2, r.Workloads["ReplicaSet/ml/web"].Pods.Running)
	assert.Contains(t, r.Findings, result.Finding{Kind: "assumedObject", Message: "import: Namespace objects missing from the dump were made without labels: ml"})
}

func TestAStoredGoldenFileHolds(t *testing.T) {
	t.Parallel()
	at := kept(t)
	start(t, "check", at("check/pod.yaml"), "--policy", at("check/policy.yaml"), "--golden", at("check/pod.golden")).exits(exitPassed)
}

func TestWhatALaterReleaseStoredIsRefused(t *testing.T) {
	t.Parallel()
	at := kept(t)
	const schema = `"schemaVersion": `
	for _, c := range []struct {
		file, version, want string
		command             []string
	}{
		{"baseline.json", schema, "upgrade fleetsim", []string{"compare", at("run")}},
		{"run/result.json", schema, "upgrade fleetsim", []string{"report"}},
		{"plan/result.json", schema, "upgrade fleetsim", []string{"report"}},
		{"comparison/comparison.json", schema, "upgrade fleetsim", []string{"report"}},
		{"imported/scenario.yaml", "format: ", "use a later fleetsim", []string{"run"}},
		{"check/pod.golden", "format: ", "upgrade fleetsim", []string{"check", at("check/pod.yaml"), "--update-golden", "--golden"}},
		{"scenario.yaml", "fleetsim/v", `apiVersion "fleetsim/v99"`, []string{"run"}},
	} {
		t.Run(c.file, func(t *testing.T) {
			later := strings.Replace(read(t, at(c.file)), c.version+"1", c.version+"99", 1)
			require.NoError(t, os.WriteFile(at(c.file), []byte(later), 0o600))
			assert.Contains(t, start(t, append(c.command, at(c.file))...).exits(exitBadInput).stderr.String(), c.want)
			assert.Equal(t, later, read(t, at(c.file)))
		})
	}
}
