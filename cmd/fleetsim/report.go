package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fleetsim/fleetsim/sim"
)

func newReportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report RESULT",
		Short: "Draw the reports again from a stored result",
		Long: `Report writes report.html, summary.md and junit.xml for a run, a plan or a comparison, and
prints the path of report.html. RESULT is a result.json, a comparison.json, or the folder that
holds one. It runs nothing, and exits 0 whether or not the result passed.`,
		Example: `  fleetsim report results
  fleetsim plan fleet.yaml --json > plan.json && fleetsim report plan.json --out plan`,
		Args: arguments(1, 1, "one stored result, or its folder"),
	}
	out := cmd.Flags().String("out", "", "write the reports into `DIR` (default the result's own folder)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("out") && *out == "" {
			return errors.New("--out needs a path")
		}
		page, err := sim.Report(args[0], *out)
		if err == nil {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), printable(page))
		}
		if err != nil {
			return report(cmd, err)
		}
		return nil
	}
	return cmd
}
