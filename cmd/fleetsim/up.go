package main

import (
	"errors"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetsim/fleetsim/sim"
)

func newUpCommand(abort <-chan struct{}) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "up [SCENARIO] --kubeconfig FILE",
		Short: "Keep a cluster running, for kubectl and your own tools",
		Long: `Up starts the scenario's cluster on the real clock, or a small GPU fleet if none is given.
FILE appears once it is ready. Ctrl-C stops it, removes FILE and prints the usual summary.

It listens on loopback only, and replaces no file that it did not write.`,
		Example: `  fleetsim up --kubeconfig sim.kubeconfig
  kubectl --kubeconfig sim.kubeconfig get resourceslices
  fleetsim up fleet.yaml --set fleet.h100.count=200 --kubeconfig sim.kubeconfig --out results`,
		Args: arguments(0, 1, "at most one scenario"),
	}
	shared, flags := addScenarioFlags(cmd, abort), cmd.Flags()
	kubeconfig := flags.String("kubeconfig", "", "write the cluster's kubeconfig to `FILE` (required)")
	asJSON := flags.Bool("json", false, "on stopping, write the result to stdout as JSON, in place of the summary")
	flags.StringVar(&shared.options.Out, "out", "", "on stopping, write result.json and the reports into `DIR`")
	flags.StringVar(&shared.options.Dump, "dump", "", "on stopping, write the Nodes, Pods, ResourceSlices and ResourceClaims to `FILE`")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options, err := shared.resolve(cmd)
		switch {
		case err != nil:
			return err
		case *kubeconfig == "":
			return errors.New("up needs --kubeconfig FILE, a new file to write the cluster's credentials to")
		case len(args) == 1 && args[0] == "":
			return errors.New("the scenario's name is empty")
		}
		cluster, err := sim.Up(cmd.Context(), strings.Join(args, ""), sim.UpOptions{Options: options, Kubeconfig: *kubeconfig})
		if err != nil {
			return report(cmd, err)
		}
		if options.Progress != nil {
			cmd.PrintErrf("The cluster is ready at %s. Ctrl-C stops it. In another terminal:\n  export KUBECONFIG=%s\n  kubectl get nodes\n  fleetsim status\n",
				cluster.Config().Host, printable(shellWord(absolute(*kubeconfig))))
		}
		r, err := cluster.Wait()
		return conclude(cmd, r, err, *asJSON)
	}
	return cmd
}

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil {
		return full
	}
	return path
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
