package main

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fleetsim/fleetsim/sim"
)

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the versions of fleetsim, Kubernetes and Go",
		Example: `  fleetsim version
  fleetsim version --json | jq -r .kubernetes`,
		Args: arguments(0, 0, "no arguments"),
	}
	asJSON := cmd.Flags().Bool("json", false, "write the versions as JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		e := sim.Environment()
		if *asJSON {
			err = json.NewEncoder(cmd.OutOrStdout()).Encode(map[string]string{
				"fleetsim": e.Fleetsim, "kubernetes": e.Kubernetes, "go": e.Go, "platform": e.Platform,
			})
		} else {
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "fleetsim %s\nKubernetes %s\n%s %s\n", e.Fleetsim, e.Kubernetes, e.Go, e.Platform)
		}
		if err != nil {
			return report(cmd, err)
		}
		return nil
	}
	return cmd
}
