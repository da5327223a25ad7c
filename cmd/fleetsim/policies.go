package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/fleetsim/fleetsim/fixtures"
)

func newPoliciesCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "policies [NAME...]",
		Short: "List the shipped admission policies, or print some with their bindings",
		Example: `  fleetsim policies
  fleetsim policies security-defaults > mine.yaml
  fleetsim check deploy/ --policy security-defaults`,
		Args:      cobra.ArbitraryArgs,
		ValidArgs: fixtures.PolicyNames(),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var documents []string
			for _, name := range args {
				text, ok := fixtures.Policy(name)
				if !ok {
					return fmt.Errorf("there is no shipped policy %q; use one of %s", name, strings.Join(fixtures.PolicyNames(), ", "))
				}
				documents = append(documents, string(text))
			}
			if len(args) == 0 {
				err = listPolicies(cmd.OutOrStdout())
			} else {
				_, err = io.WriteString(cmd.OutOrStdout(), strings.Join(documents, "---\n"))
			}
			if err != nil {
				return report(cmd, err)
			}
			return nil
		},
	}
}

func listPolicies(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, name := range fixtures.PolicyNames() {
		fmt.Fprintf(table, "%s\t%s\n", name, fixtures.PolicyDescription(name))
	}
	return table.Flush()
}
