package sim

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/fleetsim/fleetsim/sim/internal/htmlreport"
	"github.com/fleetsim/fleetsim/sim/internal/report"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/result"
)

const (
	htmlFile   = "report.html"
	probesFile = "probes.csv"
)

// Report draws report.html, summary.md and junit.xml again from the stored result of a run, a plan or a
// comparison, or from the folder that holds one. They go into out, or else beside it. It returns report.html's path.
func Report(stored, out string) (string, error) {
	if info, err := os.Stat(stored); err == nil && info.IsDir() {
		name := resultFile
		if _, err := os.Stat(filepath.Join(stored, comparisonFile)); err == nil {
			if _, err := os.Stat(filepath.Join(stored, resultFile)); err == nil {
				return "", badInput(stored, "the folder holds both "+resultFile+" and "+comparisonFile, "name one of them")
			}
			name = comparisonFile
		}
		stored = filepath.Join(stored, name)
	}
	var problems source.Problems
	data, err := source.ReadFile(nil, stored)
	if err == nil {
		data, err = source.Text(stored, data)
	}
	if problems.Merge(source.Position{File: stored}, err); err != nil {
		return "", problems
	}
	files, err := reportsOf(data)
	if errors.Is(err, result.ErrNewer) {
		return "", badInput(stored, err.Error(), "upgrade fleetsim")
	} else if err != nil {
		return "", badInput(stored, err.Error(), "name a result.json or comparison.json that run, plan or compare wrote with --out")
	}

	if out == "" {
		out = filepath.Dir(stored)
	}
	for _, f := range files {
		prepare(&problems, "--out", out, out, f.Name)
	}
	if err := problems.Err(); err != nil {
		return "", err
	}
	return filepath.Join(out, htmlFile), report.Publish(out, files...)
}

func reportsOf(data []byte) ([]report.File, error) {
	var kind struct{ Probes, Base json.RawMessage }
	// What is no JSON object at all is left to Parse, which says where it goes wrong.
	_ = json.Unmarshal(data, &kind)
	switch {
	case kind.Probes != nil:
		p, err := result.ParsePlan(data)
		return planReports(p), err
	case kind.Base != nil:
		c, err := result.ParseComparison(data)
		return comparisonReports(c), err
	}
	r, err := result.Parse(data)
	return runReports(r), err
}

func fileOf[T any](name string, write func(io.Writer, T) error, subject T) report.File {
	return report.File{Name: name, Write: func(w io.Writer) error { return write(w, subject) }}
}

func runReports(r *result.Result) []report.File {
	return []report.File{fileOf(htmlFile, htmlreport.Run, r), fileOf(summaryFile, report.Markdown, r), fileOf(junitFile, report.JUnit, r)}
}

func planReports(p *result.Plan) []report.File {
	return []report.File{
		fileOf(htmlFile, htmlreport.Plan, p), fileOf(summaryFile, report.PlanMarkdown, p),
		fileOf(junitFile, report.PlanJUnit, p), fileOf(probesFile, report.ProbesCSV, p),
	}
}

func comparisonReports(c *result.Comparison) []report.File {
	return []report.File{
		fileOf(htmlFile, htmlreport.Comparison, c), fileOf(summaryFile, report.ComparisonMarkdown, c),
		fileOf(junitFile, report.ComparisonJUnit, c), fileOf(benchmarksFile, report.ComparisonBenchmarks, c),
	}
}
