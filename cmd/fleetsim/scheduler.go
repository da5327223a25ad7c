package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register" // for --logging-format=json, as in kube-scheduler

	"github.com/fleetsim/fleetsim/scheduler"
	"github.com/fleetsim/fleetsim/sim"
)

// upstreamFlags are the global flags that kube-scheduler's command expects to find.
var upstreamFlags = pflag.CommandLine

func newSchedulerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scheduler",
		Short: "Be a kube-scheduler with this project's plugins, for any cluster",
		Long: `Scheduler is the stock kube-scheduler, with all of its flags, and with the DeviceSlices and
DeviceTaints plugins there for its configuration to enable.`,
		Example: `  fleetsim scheduler --config fixtures/scheduler/packed.yaml`,
		// Building the real command changes global state, so that waits until it is wanted.
		DisableFlagParsing: true,
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for _, arg := range args {
			// Upstream's own answer needs linker flags.
			if arg == "--version" || arg == "--version=true" {
				fmt.Fprintln(cmd.OutOrStdout(), "Kubernetes", sim.Environment().Kubernetes)
				return nil
			}
		}
		pflag.CommandLine = upstreamFlags
		stock, started := scheduler.NewCommand(), false
		stock.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: cmd.CommandPath()}
		stock.Long = cmd.Long + "\n\nExample:\n" + cmd.Example
		stock.SetArgs(args)
		run := stock.RunE
		stock.RunE = func(stock *cobra.Command, args []string) error {
			started = true
			return run(stock, args)
		}
		switch err := cli.RunNoErrOutput(stock); {
		// Without leader election, upstream calls being asked to stop an error.
		case err == nil || cmd.Context().Err() != nil:
			return nil //nolint:nilerr // A stop that was asked for is no failure.
		case errors.Is(err, scheduler.ErrConfiguration):
			cmd.PrintErrln(printable(err.Error()))
			return exitBadInput
		case !started:
			return err
		default:
			return report(cmd, err)
		}
	}
	return cmd
}
