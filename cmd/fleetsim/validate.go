package main

import (
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/fleetsim/fleetsim/sim"
)

func newValidateCommand(abort <-chan struct{}) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate SCENARIO...",
		Short: "Report every mistake without running the workloads",
		Long: `Validate checks each scenario's keys, values and expectations. If they are sound, it starts
a control plane without a fleet, and tries the feature gates, the scheduler configuration,
the manifests and one pod of each workload on it.`,
		Example: `  fleetsim validate fleet.yaml
  fleetsim validate scenarios/*.yaml --set cluster.emulatedVersion=1.35`,
		Args: arguments(1, math.MaxInt, "one or more scenarios"),
	}
	shared := addScenarioFlags(cmd, abort)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options, err := shared.resolve(cmd)
		if err != nil {
			return err
		}
		worst := exitPassed
		for _, name := range args {
			if err := sim.Validate(cmd.Context(), name, options); err != nil {
				worst = max(worst, report(cmd, err))
			} else {
				fmt.Fprintln(cmd.OutOrStdout(), printable(name+": ok"))
			}
			if worst == exitInterrupted {
				break
			}
		}
		return worst
	}
	return cmd
}
