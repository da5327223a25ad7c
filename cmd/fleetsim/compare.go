package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fleetsim/fleetsim/sim"
)

var formats = []sim.Format{sim.Text, sim.Markdown, sim.JUnit, sim.JSON, sim.Benchmarks}

func newCompareCommand(abort <-chan struct{}) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compare BASE NEW",
		Short: "Judge two stored results, or run two scenarios in turn and judge them",
		Long: `Compare gives each metric's change and a verdict: better, worse, unchanged, or too noisy
to tell. It exits 1 if a metric is significantly worse by more than its tolerance.

BASE and NEW are each a result.json, a folder that holds one, or a scenario. Timings need
several runs a side; the noise-free counts need one.`,
		Example: `  fleetsim compare main/result.json branch/result.json
  fleetsim compare before.yaml after.yaml --metric 'admission.p*Ms' --tolerance 15%
  fleetsim compare baseline.json gate.yaml --metric 'counts.*' --format markdown
  fleetsim compare quickstart quickstart --set-base scheduler.profile=stock`,
		Args: arguments(2, 2, "two results or scenarios"),
	}
	shared, flags := addScenarioFlags(cmd, abort), cmd.Flags()
	var options sim.CompareOptions
	flags.StringArrayVar(&options.SetBase, "set-base", nil, "override a key of BASE only, as `PATH=VALUE` (repeatable)")
	flags.StringArrayVar(&options.SetNew, "set-new", nil, "override a key of NEW only, as `PATH=VALUE` (repeatable)")
	flags.StringArrayVar(&options.Metrics, "metric", nil, "judge the figure at `PATH`, in which * stands for anything (repeatable)")
	flags.StringArrayVar(&options.Tolerances, "tolerance", nil, "allow a change of `[METRIC=]PERCENT` (repeatable; default 10% for timings, 5% for the rest)")
	flags.BoolVar(&options.FailOnNoisy, "fail-on-noisy", false, "exit 1 if a metric is too noisy to tell")
	flags.IntVar(&shared.options.Repeat, "repeat", 0, "run each scenario `N` times (default 8, or 1 if every metric is noise-free)")
	flags.StringVar(&shared.options.Out, "out", "", "write comparison.json, report.html, summary.md, junit.xml, benchmarks.txt and each scenario's results into `DIR`")
	flags.StringVar(&shared.options.Profile, "profile", "", "write each scenario's launch.pprof, cpu.pprof and heap.pprof under `DIR`")
	format := flags.String("format", string(sim.Text), "write stdout as `FORMAT`: text, markdown, junit, json or bench")
	asJSON := flags.Bool("json", false, "the same as --format json")
	cmd.MarkFlagsMutuallyExclusive("json", "format")

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if options.Options, err = shared.resolve(cmd); err != nil {
			return err
		}
		if *asJSON {
			*format = string(sim.JSON)
		}
		if !slices.Contains(formats, sim.Format(*format)) {
			return fmt.Errorf("--format %q is not one of %v", *format, formats)
		}
		c, err := sim.Compare(cmd.Context(), args[0], args[1], options)
		if c != nil {
			err = errors.Join(err, sim.WriteComparison(cmd.OutOrStdout(), c, sim.Format(*format)))
		}
		if err != nil {
			return report(cmd, err)
		}
		// The text ends with the warnings. Any other format is probably on its way to a file.
		if sim.Format(*format) != sim.Text {
			for _, warning := range c.Warnings {
				cmd.PrintErrln("Warning:", printable(warning))
			}
		}
		if !c.Passed {
			return exitFailed
		}
		return nil
	}
	return cmd
}
