// Package check says what Kubernetes will refuse, warn about or change in some manifests. It reads them, has
// workers try them on real API servers, and joins the servers' answers with what no server says.
package check

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/fleetsim/fleetsim/sim/internal/check/advice"
	"github.com/fleetsim/fleetsim/sim/internal/check/trial"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/verdict"
)

// Options are described on sim.CheckOptions.
type Options struct {
	Paths, Policies []string
	Stdin           io.Reader
	From            string
	FeatureGates    map[string]bool
	Golden          string
	UpdateGolden    bool
}

// Try does a job on a server in a process of its own, and returns an outcome for each input.
type Try func(context.Context, trial.Job) ([]trial.Outcome, error)

var olderReleases = []string{"1.33", "1.34", "1.35"}

// Run checks the manifests.
func Run(ctx context.Context, o Options, try Try) (*verdict.Report, error) {
	from := strings.TrimPrefix(o.From, "v")
	if o.From != "" && !slices.Contains(olderReleases, from) {
		return nil, source.Problem{Position: source.Position{File: "--from"}, Cause: "version " + source.Quote(o.From) + " cannot be emulated", Fix: "use one of " + strings.Join(olderReleases, ", ")}
	}
	golden, err := readGolden(o.Golden, o.UpdateGolden)
	if err != nil {
		return nil, err
	}
	in, err := source.Interruptible(ctx, func() (*input, error) { return load(o) })
	if err != nil {
		return nil, err
	}
	now, before, read, err := tryReleases(ctx, trial.Job{Inputs: in.objects, FeatureGates: o.FeatureGates, KeepStored: from != ""}, from, try)
	if err != nil {
		return nil, err
	}

	report := &verdict.Report{Kubernetes: trial.Latest, From: from, Diffs: []verdict.Diff{}, Objects: []verdict.Object{}}
	for i, input := range in.objects {
		findings := join(now[i].Findings, read[i])
		if from != "" {
			var unchanged int
			findings, unchanged = upgrade{input.Object, from}.changes(findings, now[i], before[i])
			report.Summary.Unchanged += unchanged
		}
		for j := range findings {
			findings[j].Object = now[i].ID
		}
		report.Objects = append(report.Objects, verdict.Object{Object: now[i].ID, File: input.File, Line: input.Line, Findings: findings})
		report.Diffs = append(report.Diffs, now[i].Diffs...)
	}
	report.Objects = append(report.Objects, in.unreadable...)
	if golden != nil {
		if err := golden.judge(report); err != nil {
			return nil, err
		}
	}
	conclude(report)
	return report, nil
}

// tryReleases reads the objects while the servers start. There is no before unless from is set.
func tryReleases(ctx context.Context, job trial.Job, from string, try Try) (now, before []trial.Outcome, read [][]verdict.Finding, err error) {
	if len(job.Inputs) == 0 {
		return nil, nil, nil, nil
	}
	group, ctx := errgroup.WithContext(ctx)
	start := func(job trial.Job, outcomes *[]trial.Outcome) {
		group.Go(func() (err error) {
			if *outcomes, err = try(ctx, job); err == nil && len(*outcomes) != len(job.Inputs) {
				err = fmt.Errorf("the worker answered for %d of %d objects", len(*outcomes), len(job.Inputs))
			}
			return err
		})
	}
	start(job, &now)
	if job.Release = from; from != "" {
		start(job, &before)
	}
	for _, input := range job.Inputs {
		read = append(read, advice.Read(input.Object))
	}
	err = group.Wait()
	return now, before, read, err
}

// join leaves out advice on a field that the server refuses anyway, and information on what it never saw.
func join(server, read []verdict.Finding) []verdict.Finding {
	return append(server, slices.DeleteFunc(read, func(advised verdict.Finding) bool {
		return slices.ContainsFunc(server, func(f verdict.Finding) bool {
			if f.Rule == verdict.RuleRemovedAPI || f.Rule == verdict.RuleUnservedAPI {
				return advised.Severity == verdict.Info
			}
			return f.Severity == verdict.Error && advised.Severity != verdict.Error && strings.HasPrefix(f.Field, advised.Field)
		})
	})...)
}
