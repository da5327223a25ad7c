// Package manifest reads Kubernetes objects as kubectl does, and checks the fields of built-in kinds
// without a server. It is pure.
package manifest

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// Object is one Kubernetes object and where it was written.
type Object struct {
	source.Position
	JSON       []byte
	APIVersion string
	Kind       string
	Namespace  string // empty if the manifest names none
	Name       string // empty if the manifest has only generateName
	Outline    *source.Outline
	// Mistakes is set only by a lenient Loader.
	Mistakes source.Problems `json:",omitempty"`
}

// LineOf returns the position of an API server field path, such as spec.containers[0].image.
// For a field that was not written it returns the nearest parent that was.
func (o Object) LineOf(fieldPath string) source.Position {
	return o.Outline.Find(o.Position, fieldPath)
}

// GroupVersionKind joins APIVersion and Kind.
func (o Object) GroupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(o.APIVersion, o.Kind)
}

// ID gives Kind/namespace/name, or Kind/name.
func (o Object) ID() string {
	name := cmp.Or(o.Name, "(generated)")
	if o.Namespace == "" {
		return o.Kind + "/" + name
	}
	return strings.Join([]string{o.Kind, o.Namespace, name}, "/")
}
