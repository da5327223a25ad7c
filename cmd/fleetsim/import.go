package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetsim/fleetsim/sim"
)

// dumpLine asks the cluster for its resources first, since kubectl get fails on one that is not served.
const dumpLine = `kubectl get "$(kubectl api-resources -o name | grep -xE 'nodes|namespaces|pods|limitranges|resourcequotas|poddisruptionbudgets.policy|` +
	`.*\.(resource|scheduling|node|admissionregistration)\.k8s\.io' | paste -sd, -)" -A -o json > dump.json`

func newImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import DUMP... --out DIR",
		Short: "Turn kubectl's dump of a cluster into a scenario",
		Long: `Import reads what kubectl get -o yaml or -o json wrote, from files, folders or - for standard
input. It writes DIR/scenario.yaml, which rebuilds that cluster: running pods keep their nodes
and devices. Secrets and environment values are never copied.

This dumps all that it can use:

  ` + dumpLine,
		Example: `  fleetsim import dump.json --out prod
  fleetsim run prod/scenario.yaml
  kubectl get resourceslices -o yaml | fleetsim import - --out cards`,
		Args: arguments(1, math.MaxInt, "one or more dumps, or - for standard input"),
	}
	out := cmd.Flags().String("out", "", "write scenario.yaml and its files into `DIR` (required)")
	asJSON := cmd.Flags().Bool("json", false, "write what was imported to stdout as JSON, in place of the summary")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		imported, err := sim.Import(cmd.Context(), args, sim.ImportOptions{Out: *out, Stdin: cmd.InOrStdin()})
		if err != nil {
			return report(cmd, err)
		}
		for _, finding := range imported.Findings {
			cmd.PrintErrln("warning:", printable(finding.Message))
		}
		if *asJSON {
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent("", "  ")
			err = encoder.Encode(imported)
		} else {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), printable(describeImport(imported)))
		}
		if err != nil {
			return report(cmd, err)
		}
		return nil
	}
	return cmd
}

func describeImport(imported *sim.Imported) string {
	details := map[string]string{
		"Pod":           fmt.Sprintf(" (%d running, %d pending)", imported.RunningPods, imported.PendingPods),
		"ResourceClaim": fmt.Sprintf(" (%d allocated)", imported.AllocatedClaims),
	}
	lines := []string{"Imported:"}
	for _, kind := range slices.Sorted(maps.Keys(imported.Objects)) {
		lines = append(lines, fmt.Sprintf("%8d  %s%s", imported.Objects[kind], kind, details[kind]))
	}
	if imported.KeptScenario {
		lines = append(lines, "The scenario has been edited, so it was kept as it is.")
	}
	return strings.Join(append(lines, "Replay it with: fleetsim run "+shellWord(imported.Scenario)), "\n")
}
