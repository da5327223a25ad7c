// Package snapshot is the format of an imported cluster, which the importer writes and a run reads.
// It is pure.
package snapshot

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetsim/fleetsim/nodes/gpu"
)

// Format is the version of the files. Raise it with any change that an older reader would misread,
// and have the scenario's reader migrate the earlier ones.
const Format = 1

// IndexFile lists the other files of its folder.
const IndexFile = "index.json"

// Index is the contents of IndexFile.
type Index struct {
	Format int `json:"format"`
	// Files are v1 Lists with one object on each line.
	Files []File `json:"files"`
	// ScenarioSHA256 tells a scenario.yaml that nobody has edited.
	ScenarioSHA256 string `json:"scenarioSHA256"`
	// Cards are the kinds of cards in the cluster, which decide how a workload asks for one.
	Cards    []Cards   `json:"cards"`
	Findings []Finding `json:"findings"`
}

// File is one file beside the index.
type File struct {
	Name   string `json:"name"`
	SHA256 string `json:"sha256"`
}

// Cards is a model of card, offered in one way.
type Cards struct {
	Model  string   `json:"model"`
	Mode   gpu.Mode `json:"mode"`
	Layout []string `json:"layout,omitempty"`
	Shares int      `json:"shares,omitempty"`
}

// Spec describes a node with one such card.
func (c Cards) Spec() gpu.Spec {
	return gpu.Spec{Model: c.Model, Count: 1, Mode: c.Mode, Layout: c.Layout, Shares: c.Shares}
}

// Finding is a way in which the snapshot differs from the dump.
type Finding struct {
	Kind    string `json:"kind"`
	Message string `json:"message"`
}

// The annotations that stand for what an imported pod cannot carry.
const (
	// OwnerAnnotation names the pod's controller as Kind/name. An owner reference to an object that
	// is not there would have the pod garbage-collected.
	OwnerAnnotation = "fleetsim.io/owner"
	// TerminatingAnnotation marks a pod that was being deleted.
	TerminatingAnnotation = "fleetsim.io/terminating"
)

// Owner returns an imported pod's controller, or empty strings.
func Owner(pod metav1.Object) (kind, name string) {
	kind, name, _ = strings.Cut(pod.GetAnnotations()[OwnerAnnotation], "/")
	return kind, name
}
