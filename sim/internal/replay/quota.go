package replay

import (
	"cmp"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// quotaRefused stops a virtual run, whose answer would now depend on the speed of the machine.
func (r *run) quotaRefused(namespace, resource string) {
	what := fmt.Sprintf("a quota in namespace %s refused a controller's %s, and the controller tries again on the wall clock", namespace, resource)
	if !r.virtual() {
		r.cluster.Observer.Find("controllerRefused", what+"; the run does not wait for that, so a later event can keep it open")
		return
	}
	at := source.Position{File: r.Scenario.File, Line: 1}
	for _, object := range r.Scenario.Applied() {
		if object.Kind == "ResourceQuota" && cmp.Or(object.Namespace, metav1.NamespaceDefault) == namespace {
			at = object.Position
			break
		}
	}
	r.cluster.Ledger.Fail(source.Problems{{Position: at, Cause: what + ", which the virtual clock does not model",
		Fix: "raise the quota, or use clock: real; a quota on the pods of `workloads` works on both clocks"}})
}
