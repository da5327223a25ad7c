package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/fleetsim/fleetsim/sim"
)

type checkFlags struct {
	options                sim.CheckOptions
	gates                  map[string]string
	format                 string
	asJSON, quiet, verbose bool
}

func newCheckCommand(abort <-chan struct{}) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check MANIFEST...",
		Short: "Say what v1.36 will refuse, warn about or change in these manifests",
		Long: `Check tries files, folders or stdin (-) on the embedded API server, and reports each problem
with its place and a fix. With --policy it shows what admission policies do to each object,
and to the pods that workloads would create. It exits 1 if it finds an error.`,
		Example: `  fleetsim check deploy/
  helm template ./chart | fleetsim check --from 1.35 -
  fleetsim check deploy/ --policy security-defaults --policy mine.yaml
  fleetsim check cases/ --policy policies/ --golden cases.golden`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("check takes files or folders of manifests, or - for stdin, and was given none")
			}
			return nil
		},
	}
	f, flags := &checkFlags{options: sim.CheckOptions{Abort: abort}}, cmd.Flags()
	flags.StringArrayVar(&f.options.Policies, "policy", nil, "show what the policies in `FILE` do; also a folder, a name from 'fleetsim policies', or library for all of those (repeatable)")
	flags.StringVar(&f.options.From, "from", "", "show only what changes from `VERSION`: 1.33, 1.34 or 1.35")
	flags.StringToStringVar(&f.gates, "feature-gates", nil, "set the API server's gates as `NAME=true,...`")
	flags.StringVar(&f.options.Golden, "golden", "", "fail unless the policies' diffs are those in `FILE`")
	flags.BoolVar(&f.options.UpdateGolden, "update-golden", false, "write the diffs to the --golden file")
	flags.StringVar(&f.format, "format", string(sim.CheckText), "write stdout as `FORMAT`: text, json, junit or sarif")
	flags.BoolVar(&f.asJSON, "json", false, "the same as --format json")
	flags.StringVar(&f.options.Out, "out", "", "also write check.json, junit.xml and check.sarif into `DIR`")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "leave information out of the text, and keep errors and warnings")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "show the logs of Kubernetes and etcd")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		format, err := f.resolve(cmd)
		if err != nil {
			return err
		}
		r, err := sim.Check(cmd.Context(), args, f.options)
		if r != nil {
			err = errors.Join(err, sim.WriteCheck(cmd.OutOrStdout(), r, format))
		}
		switch {
		case err != nil:
			return report(cmd, err)
		case !r.Passed:
			return exitFailed
		}
		return nil
	}
	return cmd
}

func (f *checkFlags) resolve(cmd *cobra.Command) (sim.CheckFormat, error) {
	flags, format := cmd.Flags(), sim.CheckFormat(f.format)
	// An unset shell variable would otherwise turn the flag off in silence.
	for _, name := range []string{"from", "golden", "out"} {
		if flags.Changed(name) && flags.Lookup(name).Value.String() == "" {
			return "", fmt.Errorf("--%s needs a value", name)
		}
	}
	switch {
	case slices.Contains(f.options.Policies, ""):
		return "", errors.New("--policy needs a value")
	case !slices.Contains([]sim.CheckFormat{sim.CheckText, sim.CheckJSON, sim.CheckJUnit, sim.CheckSARIF}, format):
		return "", fmt.Errorf("there is no format %q; use text, json, junit or sarif", format)
	case f.asJSON && flags.Changed("format") && format != sim.CheckJSON:
		return "", errors.New("stdout takes one format; --out writes them all")
	case f.asJSON:
		format = sim.CheckJSON
	case f.quiet && format == sim.CheckText:
		format = sim.CheckProblems
	}
	f.options.Stdin, f.options.FeatureGates = cmd.InOrStdin(), map[string]bool{}
	for gate, value := range f.gates {
		on, err := strconv.ParseBool(value)
		if err != nil {
			return "", fmt.Errorf("--feature-gates: %s must be true or false, not %q", gate, value)
		}
		f.options.FeatureGates[gate] = on
	}
	if f.verbose {
		f.options.Log = cmd.ErrOrStderr()
	}
	return format, nil
}
