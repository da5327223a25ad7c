// Package importer turns what kubectl dumped of a cluster into a scenario that rebuilds it. It starts
// no server and uses no network.
package importer

import (
	"context"
	"io"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetsim/fleetsim/sim/internal/importer/snapshot"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// Report says what an import wrote.
type Report struct {
	// Scenario is the path of the scenario file.
	Scenario string
	// KeptScenario says that the file was left as it was, because it has been edited since an earlier import.
	KeptScenario bool
	// Objects counts by kind.
	Objects                                   map[string]int
	RunningPods, PendingPods, AllocatedClaims int
	Findings                                  []snapshot.Finding
}

// Import reads files, folders and Stdin, and writes into dir. For bad input its error is
// source.Problems, and it has written nothing.
func Import(ctx context.Context, dumps []string, stdin io.Reader, dir string) (*Report, error) {
	// A dump from a pipe can be read only once, so the folder is looked at first.
	out, err := inspectFolder(dir)
	if err != nil {
		return nil, err
	}
	if err := out.probe(); err != nil {
		return nil, err
	}
	c, err := source.Interruptible(ctx, func() (*cluster, error) { return readDumps(ctx, dumps, stdin) })
	if err != nil {
		return nil, err
	}
	c.repair()
	report := c.report()
	if len(report.Objects) == 0 {
		cause := "there is nothing to import"
		for _, finding := range report.Findings {
			cause += "\n  " + finding.Message
		}
		return nil, problem(source.Position{}, cause, "dump the cluster with the kubectl line of `fleetsim import --help`")
	}
	report.Scenario, report.KeptScenario = out.scenarioPath(), out.edited
	return report, out.write(ctx, c, report.Findings)
}

func readDumps(ctx context.Context, dumps []string, stdin io.Reader) (*cluster, error) {
	c := newCluster()
	var problems source.Problems
	for _, dump := range dumps {
		before := c.read
		err := (&reader{ctx: ctx, cluster: c}).dump(dump, stdin)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if problems.Merge(source.Position{File: dump}, err); err == nil && c.read == before {
			c.note(skipped, "dumps that hold no objects", dump)
		}
	}
	return c, problems.Err()
}

// repair makes the objects fit together in a cluster that has nothing else.
func (c *cluster) repair() {
	c.repairClaims()
	c.repairPods()
	c.repairNodes()
	c.repairDevices()
	c.repairPolicies()
	c.repairBudgets()
	for _, k := range kinds {
		for _, o := range c.sorted(k.Kind) {
			c.keepOwners(o)
			c.needNamespace(o.GetNamespace())
		}
	}
}

func (c *cluster) needNamespace(name string) {
	if name != "" && name != metav1.NamespaceDefault && find[*corev1.Namespace](c, "", name) == nil {
		c.assume(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, "without labels")
	}
}

func (c *cluster) report() *Report {
	report := &Report{Objects: map[string]int{}, Findings: c.findings()}
	for kind, objects := range c.objects {
		if len(objects) > 0 {
			report.Objects[kind] = len(objects)
		}
	}
	for _, pod := range all[*corev1.Pod](c) {
		if pod.Spec.NodeName == "" {
			report.PendingPods++
		} else {
			report.RunningPods++
		}
	}
	for _, claim := range all[*resourcev1.ResourceClaim](c) {
		if claim.Status.Allocation != nil {
			report.AllocatedClaims++
		}
	}
	return report
}
