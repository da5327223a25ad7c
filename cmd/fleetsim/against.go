package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fleetsim/fleetsim/sim"
)

// addAgainstFlags returns a function that reads the flags, and gives nil for the embedded cluster.
func addAgainstFlags(cmd *cobra.Command) func() (*sim.Against, error) {
	var against sim.Against
	flags := cmd.Flags()
	flags.StringVar(&against.Kubeconfig, "against", "", "replay on the control plane in `KUBECONFIG`, which must have KWOK, in place of the embedded one")
	flags.BoolVar(&against.AllowRealNodes, "allow-real-nodes", false, "with --against, accept a cluster that has real nodes")
	flags.DurationVar(&against.QuietPeriod, "quiet-period", 0, "with --against, take the cluster as settled after `DURATION` without a change (default 11s)")
	flags.BoolVar(&against.Keep, "keep", false, "with --against, leave what the run created on the cluster")
	return func() (*sim.Against, error) {
		if flags.Changed("quiet-period") && against.QuietPeriod <= 0 {
			return nil, errors.New("--quiet-period must be more than zero")
		}
		if flags.Changed("against") {
			return &against, nil
		}
		for _, name := range []string{"allow-real-nodes", "quiet-period", "keep"} {
			if flags.Changed(name) {
				return nil, fmt.Errorf("--%s needs --against", name)
			}
		}
		return nil, nil
	}
}
