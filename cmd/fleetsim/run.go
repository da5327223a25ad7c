package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/fleetsim/fleetsim/sim"
	"github.com/fleetsim/fleetsim/sim/result"
)

func newRunCommand(abort <-chan struct{}) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run SCENARIO",
		Short: "Replay a scenario file, or a built-in scenario by name",
		Long: `Run starts a control plane and a fleet, replays the scenario on them and judges its
expectations. Ctrl-C stops it and gives the result so far, marked as partial.`,
		Example: `  fleetsim run quickstart
  fleetsim run fleet.yaml --set fleet.h100.count=200 --out results
  fleetsim run admission-latency --repeat 8 --json | jq '.repeats.medians["admission.p99Ms"]'`,
		Args: arguments(1, 1, "one scenario, such as quickstart or a file"),
	}
	shared, flags := addScenarioFlags(cmd, abort), cmd.Flags()
	asJSON := flags.Bool("json", false, "write the result to stdout as JSON, in place of the summary")
	flags.StringVar(&shared.options.Out, "out", "", "write result.json, report.html, junit.xml, pods.csv, events.jsonl and summary.md into `DIR`")
	flags.StringVar(&shared.options.Dump, "dump", "", "write the final Nodes, Pods, ResourceSlices and ResourceClaims to `FILE`")
	flags.IntVar(&shared.options.Repeat, "repeat", 1, "run `N` times, keep every run's figures and report medians")
	flags.StringVar(&shared.options.Profile, "profile", "", "write the worker's launch.pprof, cpu.pprof and heap.pprof into `DIR`")
	against := addAgainstFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options, err := shared.resolve(cmd)
		if err != nil {
			return err
		}
		if options.Against, err = against(); err != nil {
			return err
		}
		r, err := sim.Run(cmd.Context(), args[0], options)
		return conclude(cmd, r, err, *asJSON)
	}
	return cmd
}

// conclude writes a result, and returns the exit status that goes with it.
func conclude(cmd *cobra.Command, r *result.Result, err error, asJSON bool) error {
	switch {
	case r == nil:
	case asJSON:
		err = errors.Join(err, r.WriteJSON(cmd.OutOrStdout()))
	default:
		err = errors.Join(err, sim.WriteSummary(cmd.OutOrStdout(), r))
	}
	switch {
	case err != nil:
		return report(cmd, err)
	case r.Partial:
		return exitInterrupted
	case !r.Passed:
		return exitFailed
	}
	return nil
}
