package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/fleetsim/fleetsim/scenarios"
)

func newScenariosCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "scenarios [NAME]",
		Short: "List the built-in scenarios, or print one to start from",
		Example: `  fleetsim scenarios
  fleetsim scenarios gpu-failure > mine.yaml`,
		Args:      arguments(0, 1, "at most one name"),
		ValidArgs: scenarios.Names(),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 0 {
				err = listScenarios(cmd.OutOrStdout())
			} else if text, ok := scenarios.Text(args[0]); ok {
				_, err = cmd.OutOrStdout().Write(text)
			} else {
				return fmt.Errorf("there is no built-in scenario %q; use one of %s", args[0], strings.Join(scenarios.Names(), ", "))
			}
			if err != nil {
				return report(cmd, err)
			}
			return nil
		},
	}
}

func listScenarios(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, name := range scenarios.Names() {
		fmt.Fprintf(table, "%s\t%s\n", name, scenarios.Description(name))
	}
	return table.Flush()
}
