package main

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetsim/fleetsim/sim"
)

func newPlanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan SCENARIO [--merge DIR...]",
		Short: "Find the cheapest fleet that meets the scenario's expectations",
		Long: `Plan finds the cheapest counts for the pools in plan.vary, or the fewest nodes if they have
no prices, with which every expectation holds. A full run proves the answer, and another the
failure of one node fewer. It exits 1, with the nearest miss, if no fleet fits.

Each run is saved as it finishes, so the same command resumes an interrupted plan.`,
		Example: `  fleetsim plan slicing-savings --out plan
  fleetsim plan fleet.yaml --seeds 5 --json | jq .best.counts
  fleetsim plan fleet.yaml --shard 2/4 --out shards/2
  fleetsim plan fleet.yaml --merge shards/* --out plan`,
		Args: arguments(1, math.MaxInt, "one scenario, such as slicing-savings or a file"),
	}
	shared, flags := addScenarioFlags(cmd, nil), cmd.Flags()
	var options sim.PlanOptions
	asJSON := flags.Bool("json", false, "write the plan to stdout as JSON, in place of the summary")
	flags.StringVar(&options.Out, "out", "", "write result.json, report.html, summary.md, junit.xml, probes.csv and the saved probes into `DIR`")
	flags.IntVar(&options.Seeds, "seeds", 0, "require `N` seeds in a row to pass, in place of plan.seeds")
	flags.IntVarP(&options.Jobs, "jobs", "j", 0, "make up to `N` runs at once (default one for each core)")
	shard := flags.String("shard", "", "search only part `I/N` of the alternatives and seeds; I counts from 0 or from 1")
	flags.StringArrayVar(&options.Merge, "merge", nil, "use the probes in these shards' folders, given as `DIR...`")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		common, err := shared.resolve(cmd)
		if err != nil {
			return err
		}
		options.Set, options.Seed, options.Progress, options.Log = common.Set, common.Seed, common.Progress, common.Log
		// A shell's * puts all folders but the first among the arguments.
		if len(args) > 1 && len(options.Merge) == 0 {
			return fmt.Errorf("plan takes one scenario, and was given %d", len(args))
		}
		options.Merge = append(options.Merge, args[1:]...)
		for name, value := range map[string]int{"seeds": options.Seeds, "jobs": options.Jobs} {
			if flags.Changed(name) && value < 1 {
				return fmt.Errorf("--%s must be at least 1", name)
			}
		}
		if flags.Changed("shard") {
			if options.Shard, options.Shards, err = parseShard(*shard); err != nil {
				return err
			}
		}
		p, err := sim.Plan(cmd.Context(), args[0], options)
		switch {
		case p == nil:
		case *asJSON:
			err = errors.Join(err, p.WriteJSON(cmd.OutOrStdout()))
		default:
			err = errors.Join(err, sim.WritePlanSummary(cmd.OutOrStdout(), p))
		}
		switch {
		case err != nil:
			return report(cmd, err)
		case !p.Found && p.Shard == "":
			return exitFailed
		}
		return nil
	}
	return cmd
}

func parseShard(text string) (index, count int, err error) {
	before, after, _ := strings.Cut(text, "/")
	index, indexErr := strconv.Atoi(before)
	count, countErr := strconv.Atoi(after)
	if indexErr != nil || countErr != nil || count < 1 {
		return 0, 0, fmt.Errorf("--shard %q is not I/N, such as 2/4", text)
	}
	return index, count, nil
}
