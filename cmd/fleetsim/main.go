// Command fleetsim replays scenarios on a simulated Kubernetes control plane with a GPU fleet.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fleetsim/fleetsim/sim"
)

// exitStatus is an error whose reason has already been printed.
type exitStatus int

const (
	exitPassed      exitStatus = 0
	exitFailed      exitStatus = 1
	exitBadInput    exitStatus = 2
	exitBroken      exitStatus = 3
	exitInterrupted exitStatus = 130
)

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func main() {
	sim.ServeWorker()
	ctx, abort := watchSignals()
	cmd, err := newRootCommand(abort).ExecuteContextC(ctx)
	status, reported := errors.AsType[exitStatus](err)
	if err != nil && !reported {
		fmt.Fprintf(os.Stderr, "fleetsim: %s\nRun '%s --help' for usage.\n", printable(err.Error()), cmd.CommandPath())
		status = exitBadInput
	}
	os.Exit(int(status))
}

func newRootCommand(abort <-chan struct{}) *cobra.Command {
	// cobra adopts the global flags, where k8s.io/component-base/version/verflag puts a --version that would do nothing.
	pflag.CommandLine = pflag.NewFlagSet("", pflag.ContinueOnError)
	root := &cobra.Command{
		Use:   "fleetsim",
		Short: "Replay GPU workloads on a simulated Kubernetes control plane",
		Long: `fleetsim replays scenario files on Kubernetes' own API server and scheduler, with simulated
GPU nodes. It needs no cluster, container runtime or network.

Exit status: 0 passed; 1 an expectation or the audit failed, a regression, or no fleet
fits; 2 bad input or usage; 3 the simulator itself failed; 130 interrupted.`,
		Example: `  fleetsim run quickstart
  fleetsim scenarios mig-inference > mine.yaml
  fleetsim run mine.yaml --out results`,
		Version:       sim.Environment().Fleetsim,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newRunCommand(abort), newValidateCommand(abort), newCompareCommand(abort), newScenariosCommand(), newSchemaCommand(), newVersionCommand())
	root.AddCommand(newUpCommand(abort), newStatusCommand(), newEndpointsCommand(), newSchedulerCommand())
	root.AddCommand(newPlanCommand(), newReportCommand())
	root.AddCommand(newCheckCommand(abort), newPoliciesCommand())
	root.AddCommand(newImportCommand())
	addCompletionCommand(root)
	return root
}

// watchSignals cancels the context at the first Ctrl-C or SIGTERM, and closes abort at the second.
func watchSignals() (ctx context.Context, abort <-chan struct{}) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithCancel(context.Background())
	aborted := make(chan struct{})
	go func() {
		<-signals
		cancel()
		fmt.Fprintln(os.Stderr, "\nStopping. Press Ctrl-C again to stop at once.")
		<-signals
		close(aborted)
		// A third has its usual effect, in case this process is stuck reading a file.
		signal.Stop(signals)
	}()
	return ctx, aborted
}

// report prints an error from the simulator, and returns its exit status.
func report(cmd *cobra.Command, err error) exitStatus {
	switch {
	case sim.IsBadInput(err):
		cmd.PrintErrln(printable(err.Error()))
		return exitBadInput
	case errors.Is(err, context.Canceled):
		cmd.PrintErrln("fleetsim: interrupted")
		return exitInterrupted
	}
	cmd.PrintErrln("fleetsim:", printable(err.Error()))
	return exitBroken
}

// printable keeps what a message quotes from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, strings.TrimSpace(text))
}
