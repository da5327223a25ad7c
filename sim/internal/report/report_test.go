package report

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/perf/benchfmt"

	"github.com/fleetsim/fleetsim/sim/internal/metrics"
	"github.com/fleetsim/fleetsim/sim/result"
)

func render[T any](t *testing.T, write func(io.Writer, T) error, v T) string {
	t.Helper()
	var b bytes.Buffer
	require.NoError(t, write(&b, v))
	return b.String()
}

func TestFormats(t *testing.T) {
	for want, got := range map[string]string{
		"0": Number(0), "0.0123": Number(0.012345), "12.3": Number(12.345), "1,234,568": Number(1234567.8), "-123": Number(-123),
		"250ms": Seconds(0.25), "59s": Seconds(59), "1h1s": Seconds(3601), "30d": Seconds(2592000),
		"99.9%": Percentage(99.99), "100%": Percentage(100),
		"10": exactSeconds(10 * time.Second), "0.000000001": exactSeconds(1), "": exactSeconds(metrics.Never),
	} {
		assert.Equal(t, want, got)
	}
}

func TestSummary(t *testing.T) {
	r := &result.Result{
		Scenario: "s", Clock: result.RealClock, Environment: result.Environment{SchedulerProfile: "indexed"},
		Wait:         result.Delay{Count: 4, Unfinished: 1, P50Seconds: new(90.0)},
		Expectations: []result.Expectation{{Expression: "pods.pending == 0", Observed: "pods.pending = 1", When: "at 5m"}, {Passed: true}},
	}
	for i := range 30 {
		r.Pending = append(r.Pending, result.Pending{Workload: "job", Count: i, Cause: "exhausted"})
		r.Findings = append(r.Findings, result.Finding{Kind: "denied"})
	}
	r.Findings = append(r.Findings, result.Finding{Kind: "saturated"})
	text := render(t, Summary, r)
	for _, want := range []string{
		"indexed scheduler", "scheduler.profile=stock", "p50 1m30s, p90 n/a", "(1 never bound)", "29 of job", "and 25 more", "saturated",
		"FAIL  at 5m: pods.pending == 0  pods.pending = 1", "FAILED: 1 of 2 expectations did not hold",
	} {
		assert.Contains(t, text, want)
	}
	assert.NotContains(t, text, "Throughput")
	assert.Less(t, strings.Count(text, "\n"), 40)
}

func TestAPlanShowsTheFindingsOfItsRun(t *testing.T) {
	const skipped = "jobs.csv: 40 rows were skipped"
	best := &result.Probe{Counts: map[string]int{"a": 1}, Nodes: 1}
	plan := &result.Plan{
		Found: true, Best: best, Alternatives: []result.Alternative{{Best: best}},
		Run: &result.Result{Findings: []result.Finding{{Kind: "trace", Message: skipped}}},
	}
	assert.Contains(t, render(t, PlanSummary, plan), skipped)
	assert.Contains(t, render(t, PlanMarkdown, plan), skipped)
}

func TestASummarySaysThatAFailedNodesGPUsStayAllocated(t *testing.T) {
	const note = "the pods of a failed node keep its GPUs"
	r := &result.Result{Fleet: result.Fleet{GPUs: 8}, GPU: result.GPU{HeldOnFailedNodesHours: new(0.0)}}
	assert.NotContains(t, render(t, Summary, r), note)
	r.GPU.HeldOnFailedNodesHours = new(8.0)
	assert.Contains(t, render(t, Summary, r), note)
}

func TestUsersTextStaysText(t *testing.T) {
	const text = "=a|b <i>[c](d) @e\n# f \x1b[2J\u202e\x00"
	r := &result.Result{
		Scenario: text, Description: text, Findings: []result.Finding{{Kind: "k", Message: text}},
		Expectations: []result.Expectation{{Expression: text, Observed: text}},
	}
	for _, output := range []string{render(t, Summary, r), render(t, Markdown, r), render(t, JUnit, r)} {
		assert.False(t, strings.ContainsAny(output, "\x1b\u202e\x00"), output)
	}
	page := render(t, Markdown, r)
	for _, markup := range []string{"a|b", "<i>", "[c]", "@e", "\n# f"} {
		assert.NotContains(t, page, markup)
	}
	var parsed junitSuites
	require.NoError(t, xml.Unmarshal([]byte(render(t, JUnit, r)), &parsed))
	assert.Equal(t, Plain(text), parsed.Suite.Cases[0].Failure.Message)
	assert.Equal(t, []int{2, 1}, []int{parsed.Suite.Tests, parsed.Suite.Failures})

	pod := &metrics.Pod{Name: "p", Workload: "=1+1", Devices: []string{"a", "b"}, Bound: time.Minute, Started: metrics.Never, Ended: metrics.Never}
	assert.Contains(t, render(t, PodsCSV, []*metrics.Pod{pod}), "\np,,'=1+1,,a b,0,60,,,pending,\n")
}

func TestPublishReplacesAllFilesOrNone(t *testing.T) {
	dir := t.TempDir()
	file := func(name, text string, err error) File {
		return File{name, func(w io.Writer) error {
			_, _ = io.WriteString(w, text)
			return err
		}}
	}
	require.NoError(t, Publish(dir, file("a", "old", nil)))
	assert.ErrorContains(t, Publish(dir, file("a", "new", nil), file("b", "half", errors.New("disk full"))), "disk full")
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, entries, 1)
	kept, err := os.ReadFile(filepath.Join(dir, "a"))
	require.NoError(t, err)
	assert.Equal(t, "old", string(kept))

	assert.Error(t, Prepare(filepath.Join(dir, "a", "below")), "a file is in the way")
	assert.Error(t, Prepare(filepath.Dir(dir), filepath.Base(dir)), "a folder is in the way")
}

func TestComparisonFormats(t *testing.T) {
	c := &result.Comparison{
		Base: result.Side{Scenario: "my gate-1", Passed: true}, New: result.Side{Passed: true}, Failures: []string{"worse: a"},
		Metrics: []result.Change{
			{Metric: "a", BaseValues: []float64{1, 2}, NewValues: []float64{3}, ChangePercent: new(100.0), Verdict: result.Worse},
			{Metric: "b", Verdict: result.TooNoisy, Passed: true},
		},
	}
	assert.Contains(t, render(t, ComparisonSummary, c), "FAILED: worse: a")
	assert.Contains(t, render(t, ComparisonMarkdown, c), "| +100.0% |")
	assert.Contains(t, render(t, ComparisonJUnit, c), `tests="3" failures="1" skipped="1"`)

	read := map[string][]float64{}
	for lines := benchfmt.NewReader(strings.NewReader(render(t, ComparisonBenchmarks, c)), ""); lines.Scan(); {
		switch line := lines.Result().(type) {
		case *benchfmt.SyntaxError:
			t.Error(line)
		case *benchfmt.Result:
			v, _ := line.Value("a")
			read[line.GetConfig("side")] = append(read[line.GetConfig("side")], v)
		}
	}
	assert.Equal(t, map[string][]float64{"base": {1, 2}, "new": {3}}, read)
}
