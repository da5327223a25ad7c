package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fleetsim/fleetsim/scenarios"
	"github.com/fleetsim/fleetsim/sim"
)

// scenarioFlags are the flags of every command that reads a scenario.
type scenarioFlags struct {
	options        sim.Options
	seed           int64
	verbose, quiet bool
}

func addScenarioFlags(cmd *cobra.Command, abort <-chan struct{}) *scenarioFlags {
	f := &scenarioFlags{options: sim.Options{Abort: abort}}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.options.Set, "set", nil, "override a key as `PATH=VALUE`, such as fleet.h100.count=200 (repeatable)")
	flags.Int64Var(&f.seed, "seed", 0, "use the seed `N` in place of the scenario's")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "show the logs of Kubernetes and etcd")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "show no progress")
	cmd.ValidArgsFunction = cobra.FixedCompletions(scenarios.Names(), cobra.ShellCompDirectiveDefault)
	return f
}

func (f *scenarioFlags) resolve(cmd *cobra.Command) (sim.Options, error) {
	options, flags := f.options, cmd.Flags()
	if flags.Changed("repeat") && options.Repeat < 1 {
		return options, errors.New("--repeat must be at least 1")
	}
	// An unset shell variable would otherwise turn the flag off in silence.
	for _, name := range []string{"out", "dump", "profile"} {
		if flags.Changed(name) && flags.Lookup(name).Value.String() == "" {
			return options, fmt.Errorf("--%s needs a path", name)
		}
	}
	if flags.Changed("seed") {
		options.Seed = &f.seed
	}
	if f.verbose {
		options.Log = cmd.ErrOrStderr()
	}
	if !f.quiet {
		options.Progress = cmd.ErrOrStderr()
	}
	return options, nil
}

// arguments checks their number, and says what they should be.
func arguments(least, most int, wanted string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("%s takes %s, and was given %d", cmd.Name(), wanted, len(args))
		}
		return nil
	}
}
