package apply

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fleetsim/fleetsim/sim/internal/manifest"
)

// Get returns the server's object of that kind and name.
func (a *Applier) Get(ctx context.Context, object manifest.Object) (*unstructured.Unstructured, error) {
	resource, err := a.resource(object)
	if err != nil {
		return nil, err
	}
	return resource.Get(ctx, object.Name, metav1.GetOptions{})
}
