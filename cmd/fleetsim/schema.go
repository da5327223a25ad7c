package main

import (
	"github.com/spf13/cobra"

	"github.com/fleetsim/fleetsim/sim"
)

func newSchemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print a JSON Schema of the scenario file, for editors",
		Long: `Schema prints a JSON Schema with which an editor completes, explains and checks a scenario's
keys. Save it beside the scenario, and start the scenario with this line:

  # yaml-language-server: $schema=fleetsim.schema.json`,
		Example: `  fleetsim schema > fleetsim.schema.json`,
		Args:    arguments(0, 0, "no arguments"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := sim.WriteSchema(cmd.OutOrStdout()); err != nil {
				return report(cmd, err)
			}
			return nil
		},
	}
}
