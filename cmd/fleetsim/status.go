package main

import (
	"encoding/json"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/fleetsim/fleetsim/sim"
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a running cluster's cards, slices in use, taints and pending causes",
		Example: `  fleetsim status --kubeconfig sim.kubeconfig
  fleetsim status --json | jq '.nodes[].inUse'`,
		Args: arguments(0, 0, "no arguments"),
	}
	kubeconfig := cmd.Flags().String("kubeconfig", "", "read the `FILE` that fleetsim up wrote (default $KUBECONFIG)")
	asJSON := cmd.Flags().Bool("json", false, "write every node and allocation as JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !cmd.Flags().Changed("kubeconfig") {
			*kubeconfig = os.Getenv("KUBECONFIG")
		}
		if *kubeconfig == "" {
			return errors.New("status needs --kubeconfig FILE or $KUBECONFIG, naming the file that `fleetsim up` wrote")
		}
		status, err := sim.Status(cmd.Context(), *kubeconfig)
		switch {
		case err != nil:
		case *asJSON:
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent("", "  ")
			err = encoder.Encode(status)
		default:
			err = sim.WriteStatus(cmd.OutOrStdout(), status)
		}
		if err != nil {
			return report(cmd, err)
		}
		return nil
	}
	return cmd
}
