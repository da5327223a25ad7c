package sim

import (
	"context"
	"io"

	"github.com/fleetsim/fleetsim/sim/internal/importer"
	"github.com/fleetsim/fleetsim/sim/result"
)

// ImportOptions says where an import goes.
type ImportOptions struct {
	// Out is the folder for scenario.yaml and its files. Import replaces no file that it did not write.
	Out string
	// Stdin, if not nil, is the dump that is named "-".
	Stdin io.Reader
}

// Imported says what Import wrote.
type Imported struct {
	// Scenario is the path of the file to run.
	Scenario string `json:"scenario"`
	// KeptScenario says that the file, edited since an earlier import, was left as it was.
	KeptScenario bool `json:"keptScenario"`
	// Objects counts by kind.
	Objects         map[string]int `json:"objects"`
	RunningPods     int            `json:"runningPods"`
	PendingPods     int            `json:"pendingPods"`
	AllocatedClaims int            `json:"allocatedClaims"`
	// Findings say what was left out, assumed or changed. Every run of the scenario repeats them.
	Findings []result.Finding `json:"findings"`
}

// Import turns the output of kubectl get, in files or folders, into a scenario that rebuilds that
// cluster. It copies no Secret and no container's environment, and needs no worker.
func Import(ctx context.Context, dumps []string, options ImportOptions) (*Imported, error) {
	if options.Out == "" {
		return nil, badInput("--out", "an import needs a folder to write into", "add --out DIR")
	}
	report, err := importer.Import(ctx, dumps, options.Stdin, options.Out)
	if err != nil {
		return nil, err
	}
	imported := &Imported{
		Scenario: report.Scenario, KeptScenario: report.KeptScenario, Objects: report.Objects,
		RunningPods: report.RunningPods, PendingPods: report.PendingPods, AllocatedClaims: report.AllocatedClaims, Findings: []result.Finding{},
	}
	for _, finding := range report.Findings {
		imported.Findings = append(imported.Findings, result.Finding(finding))
	}
	return imported, nil
}
