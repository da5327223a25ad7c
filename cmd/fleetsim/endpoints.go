package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetsim/fleetsim/sim"
	"github.com/fleetsim/fleetsim/sim/result"
)

func newEndpointsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "endpoints (NODE... | --all)",
		Short: "Open a running cluster's PodResources sockets and kubelet ports, for your agents",
		Long: `Endpoints has each node serve the kubelet's PodResources API on a private Unix socket, and /pods,
/healthz and /configz on a loopback port. It prints their addresses, which hold until the cluster stops.`,
		Example: `  fleetsim endpoints h100-0 --kubeconfig sim.kubeconfig
  fleetsim endpoints --all --json | jq -r '.[].podResourcesSocket'`,
	}
	kubeconfig := cmd.Flags().String("kubeconfig", "", "read the `FILE` that fleetsim up wrote (default $KUBECONFIG)")
	all := cmd.Flags().Bool("all", false, "open every node, which takes two file descriptors each")
	asJSON := cmd.Flags().Bool("json", false, "write the addresses as JSON")
	cmd.RunE = func(cmd *cobra.Command, nodes []string) error {
		if !cmd.Flags().Changed("kubeconfig") {
			*kubeconfig = os.Getenv("KUBECONFIG")
		}
		switch {
		case *all == (len(nodes) > 0):
			return errors.New("endpoints needs either the names of nodes or --all")
		case *kubeconfig == "":
			return errors.New("endpoints needs --kubeconfig FILE or $KUBECONFIG, naming the file that `fleetsim up` wrote")
		}
		opened, err := sim.Endpoints(cmd.Context(), *kubeconfig, nodes...)
		if err == nil {
			err = writeEndpoints(cmd.OutOrStdout(), opened, *asJSON)
		}
		if err != nil {
			return report(cmd, err)
		}
		return nil
	}
	return cmd
}

func writeEndpoints(w io.Writer, opened []result.Endpoints, asJSON bool) error {
	if asJSON {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(opened)
	}
	var text strings.Builder
	for _, e := range opened {
		fmt.Fprintf(&text, "%s\n  PodResources  unix://%s\n  Kubelet       %s\n  Kubelet CA    %s\n", e.Node, e.PodResourcesSocket, e.KubeletURL, e.KubeletCAFile)
	}
	_, err := fmt.Fprintln(w, printable(text.String()))
	return err
}
