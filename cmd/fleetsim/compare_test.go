package main

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/sim/result"
)

const stored = "../../fixtures/stored/v1/baseline.json"

func TestCompareStoredResults(t *testing.T) {
	assert.Contains(t, start(t, "compare", stored, stored).exits(exitPassed).stdout.String(), "PASSED")

	r, err := result.Parse([]byte(read(t, stored)))
	require.NoError(t, err)
	for _, run := range r.Repeats.Runs {
		run.Figures["admission.p50Ms"] *= 100
	}
	var text strings.Builder
	require.NoError(t, r.WriteJSON(&text))
	slower := filepath.Dir(write(t, "result.json", text.String()))

	assert.Contains(t, start(t, "compare", stored, slower).exits(exitFailed).stdout.String(), "FAILED: worse: admission.p50Ms")
	assert.Contains(t, start(t, "compare", slower, stored, "--format", "markdown").exits(exitPassed).stdout.String(), "| better |")
	start(t, "compare", stored, slower, "--metric", "counts.*").exits(exitPassed)
	start(t, "compare", stored, slower, "--tolerance", "admission.p50Ms=20000%").exits(exitPassed)
	start(t, "compare", stored, stored, "--tolerance", "0%", "--fail-on-noisy").exits(exitFailed)
}

func TestCompareRefusesWhatItCannotJudge(t *testing.T) {
	whole := read(t, stored)
	for want, args := range map[string][]string{
		"damaged at line":       {write(t, "r.json", whole[:len(whole)/2])},
		"damaged":               {write(t, "r.json", "")},
		"not a fleetsim result": {write(t, "r.json", `{"a": 1}`)},
		"upgrade fleetsim":      {write(t, "r.json", `{"schemaVersion": 99}`)},
		"is partial":            {write(t, "r.json", strings.Replace(whole, `"partial": false`, `"partial": true`, 1))},
		"absent.json":           {"absent.json"},
		"would do nothing":      {stored, "--repeat", "3"},
		"has no keys to set":    {stored, "--set-new", "seed=2"},
		"neither side measured": {stored, "--metric", "speed"},
		"is not one of":         {stored, "--format", "pdf"},
	} {
		assert.Contains(t, start(t, append([]string{"compare", stored}, args...)...).exits(exitBadInput).stderr.String(), want)
	}
}

func TestCompareRunsScenarios(t *testing.T) {
	t.Parallel()
	file, out := scenarioFile(t, takingTurns), t.TempDir()
	i := start(t, "compare", file, file, "--set-new", "fleet.l4.gpu.count=1", "--metric", "wait.maxSeconds", "--json", "--out", out).exits(exitFailed)
	var c result.Comparison
	require.NoError(t, json.Unmarshal(i.stdout.Bytes(), &c))
	assert.Equal(t, 1, c.New.Runs, "the virtual clock needs no repeats")
	require.Len(t, c.Metrics, 1)
	assert.Equal(t, new(100.0), c.Metrics[0].ChangePercent, "the last of three pods waits two hours, not one")
	assert.Equal(t, []string{"base", "benchmarks.txt", "comparison.json", "junit.xml", "new", "report.html", "summary.md"}, filesIn(t, out))
}
