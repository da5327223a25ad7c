package sim

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/fleetsim/fleetsim/sim/internal/report"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/result"
)

const (
	resultFile        = "result.json"
	junitFile         = "junit.xml"
	podsFile          = "pods.csv"
	eventsFile        = "events.jsonl"
	summaryFile       = "summary.md"
	comparisonFile    = "comparison.json"
	benchmarksFile    = "benchmarks.txt"
	checkFile         = "check.json"
	sarifFile         = "check.sarif"
	launchProfileFile = "launch.pprof"
	cpuProfileFile    = "cpu.pprof"
	heapProfileFile   = "heap.pprof"
)

// WriteSummary writes a result for a terminal, in about one screen.
func WriteSummary(w io.Writer, r *result.Result) error { return report.Summary(w, r) }

// prepareOutputs finds an unwritable place before a run is spent on it.
func prepareOutputs(options Options) error {
	var problems source.Problems
	if options.Out != "" {
		prepare(&problems, "--out", options.Out, options.Out, resultFile, junitFile, podsFile, eventsFile, summaryFile, htmlFile)
	}
	if options.Dump != "" {
		prepare(&problems, "--dump", options.Dump, filepath.Dir(options.Dump), filepath.Base(options.Dump))
	}
	if options.Profile != "" {
		prepare(&problems, "--profile", options.Profile, options.Profile, launchProfileFile, cpuProfileFile, heapProfileFile)
	}
	return problems.Err()
}

func prepare(problems *source.Problems, flag, given, dir string, names ...string) {
	if err := report.Prepare(dir, names...); err != nil {
		problems.Add(source.Position{File: flag}, fmt.Sprintf("cannot write to %s: %v", report.Plain(given), err), "choose a place that you can write to")
	}
}

// namingDestinations rewords a worker's failure to write a draft, whose name would mean nothing to the user.
func namingDestinations(err error, drafts report.Drafts) error {
	for destination, draft := range drafts {
		if _, reason, failed := strings.Cut(err.Error(), draft+": "); failed {
			return fmt.Errorf("writing %s: %s", destination, reason)
		}
	}
	return err
}

func (s *series) publish() error {
	if s.options.Out == "" {
		return nil
	}
	r := s.result()
	return report.Publish(s.options.Out, append(runReports(r),
		report.File{Name: eventsFile, Write: s.shown.events.CopyTo},
		report.File{Name: podsFile, Write: func(w io.Writer) error { return report.PodsCSV(w, s.shown.pods) }},
		report.File{Name: resultFile, Write: r.WriteJSON},
	)...)
}

// Format is a way to write a comparison.
type Format string

// The formats.
const (
	Text     Format = "text"
	Markdown Format = "markdown"
	JUnit    Format = "junit"
	JSON     Format = "json"
	// Benchmarks is Go's benchmark format, for benchstat.
	Benchmarks Format = "bench"
)

// WriteComparison writes a comparison in one of the formats.
func WriteComparison(w io.Writer, c *result.Comparison, format Format) error {
	switch format {
	case Text:
		return report.ComparisonSummary(w, c)
	case Markdown:
		return report.ComparisonMarkdown(w, c)
	case JUnit:
		return report.ComparisonJUnit(w, c)
	case JSON:
		return c.WriteJSON(w)
	case Benchmarks:
		return report.ComparisonBenchmarks(w, c)
	}
	return fmt.Errorf("there is no format %q", format)
}

func publishComparison(dir string, c *result.Comparison) error {
	return report.Publish(dir, append(comparisonReports(c), report.File{Name: comparisonFile, Write: c.WriteJSON})...)
}
