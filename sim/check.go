package sim

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/fleetsim/fleetsim/sim/internal/check"
	"github.com/fleetsim/fleetsim/sim/internal/check/render"
	"github.com/fleetsim/fleetsim/sim/internal/check/trial"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/report"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/internal/worker"
	"github.com/fleetsim/fleetsim/sim/verdict"
)

// CheckOptions changes how manifests are checked. The zero value checks them on v1.36 with its default gates.
type CheckOptions struct {
	// Policies are files or folders of admission policies with their bindings and parameters. A name that is no
	// file is a policy of the shipped library, and "library" is all of them.
	Policies []string
	// From is "1.33" to "1.35". With it, only what changes from that version is reported.
	From string
	// FeatureGates are the API server's. Switching on a gate also serves the API it needs.
	FeatureGates map[string]bool
	// Golden is a file that the policies' diffs have to match. With UpdateGolden it is written instead.
	Golden       string
	UpdateGolden bool

	// Out is a folder for check.json, junit.xml and check.sarif.
	Out string

	// Stdin is read for the path "-".
	Stdin io.Reader
	// Log and Abort are as in Options. With From, Log must be safe for concurrent use.
	Log   io.Writer
	Abort <-chan struct{}
}

// CheckReport is the outcome of Check. docs/check.md describes its fields.
type CheckReport = verdict.Report

// Check says what Kubernetes will refuse, warn about or change in the manifests of these files and folders.
// What it finds is not an error: see CheckReport.Passed. If only the output files could not be written, it returns
// both the report and an error.
func Check(ctx context.Context, paths []string, options CheckOptions) (*CheckReport, error) {
	var problems source.Problems
	if options.Out != "" {
		prepare(&problems, "--out", options.Out, options.Out, checkFile, junitFile, sarifFile)
	}
	if err := problems.Err(); err != nil {
		return nil, err
	}
	r, err := check.Run(ctx, check.Options{
		Paths: paths, Policies: options.Policies, Stdin: options.Stdin, From: options.From,
		FeatureGates: options.FeatureGates, Golden: options.Golden, UpdateGolden: options.UpdateGolden,
	}, options.try)
	if err != nil || options.Out == "" {
		return r, err
	}
	file := func(name string, format CheckFormat) report.File {
		return report.File{Name: name, Write: func(w io.Writer) error { return WriteCheck(w, r, format) }}
	}
	return r, report.Publish(options.Out, file(junitFile, CheckJUnit), file(sarifFile, CheckSARIF), file(checkFile, CheckJSON))
}

func (o CheckOptions) try(ctx context.Context, job trial.Job) (outcomes []trial.Outcome, err error) {
	encoded, err := json.Marshal(task{Check: &job})
	if err != nil {
		return nil, fmt.Errorf("encoding the manifests: %w", err)
	}
	err = worker.Run(ctx, worker.Job{Task: encoded, Shortcuts: true}, worker.Observer{Log: o.Log, Abort: o.Abort, Record: func(r event.Record, _ []byte) error {
		return json.Unmarshal(r.Checked, &outcomes)
	}})
	return outcomes, cmp.Or(err, ctx.Err())
}

// serveCheck is the worker's side of try.
func serveCheck(ctx context.Context, job trial.Job, a worker.Assignment, sink event.Sink) error {
	outcomes, err := trial.Run(ctx, job, a.Dir, a.Logger)
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(outcomes)
	if err == nil {
		sink(event.Record{Checked: encoded})
	}
	return err
}

// CheckFormat is a way to write a CheckReport.
type CheckFormat string

// The formats. CheckProblems is text without the findings that are only information.
const (
	CheckText     CheckFormat = "text"
	CheckProblems CheckFormat = "problems"
	CheckJSON     CheckFormat = "json"
	CheckJUnit    CheckFormat = "junit"
	CheckSARIF    CheckFormat = "sarif"
)

// WriteCheck writes the report in that format.
func WriteCheck(w io.Writer, r *CheckReport, format CheckFormat) error {
	switch format {
	case CheckText, CheckProblems:
		return render.Text(w, r, format == CheckText)
	case CheckJSON:
		return render.JSON(w, r)
	case CheckJUnit:
		return render.JUnit(w, r)
	case CheckSARIF:
		return render.SARIF(w, r, Environment().Fleetsim)
	}
	return fmt.Errorf("a check has no format %q", format)
}
