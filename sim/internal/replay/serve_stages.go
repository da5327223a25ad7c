package replay

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetsim/fleetsim/nodes"
	"github.com/fleetsim/fleetsim/sim/internal/apply"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// isStage is true of an object that goes to KWOK, and not to the API server.
func isStage(object manifest.Object) bool {
	return apply.KindOf(object) == schema.GroupKind{Group: "kwok.x-k8s.io", Kind: "Stage"}
}

// readStages finds what the scenario leaves to KWOK's stages.
func (r *run) readStages() error {
	s := r.Scenario
	var problems source.Problems
	var first source.Position
	for _, pool := range s.Fleet {
		if pool.Kubelet == scenario.KWOKKubelet {
			r.staged.Pools, first = append(r.staged.Pools, pool.Name), cmp.Or(first, pool.Position)
		}
	}
	for _, object := range s.Manifests {
		if !isStage(object) {
			continue
		}
		stage, err := nodes.ParseStage(object.JSON)
		if err != nil {
			problems.Add(object.Position, fmt.Sprintf("%s is not a valid KWOK stage: %v", object.ID(), err), "correct it as KWOK's Stage reference describes")
			continue
		}
		r.staged.Stages, first = append(r.staged.Stages, stage), cmp.Or(first, object.Position)
	}
	for _, e := range s.Events {
		for _, object := range slices.Concat(e.Apply, e.Delete) {
			if isStage(object) {
				problems.Add(object.Position, "KWOK's stages cannot change during a run", "list it under `manifests`")
			}
		}
	}
	switch {
	case !r.staged.Any():
	case r.Against != nil:
		problems.Add(first, "KWOK's stages play only on the embedded control plane", "leave out --against, or give the stages to that cluster's own KWOK")
	case r.virtual():
		problems.Add(first, "KWOK's stages run on the wall clock", "use `clock: real`, or leave pods to the kubelet model")
	case s.Until == nil && !r.Serve && !r.ValidateOnly:
		problems.Add(first, "KWOK does not say when its stages are done, so this run would have no end", "set `until`, or use `fleetsim up`")
	}
	if len(r.staged.Pools) > 0 {
		r.emit(event.Record{Finding: &event.Finding{Kind: "kwokStages", Message: "pods in " + strings.Join(r.staged.Pools, ", ") +
			" follow KWOK's stages, so durations, start-up times and node failures do not act on them"}})
	}
	return problems.Err()
}

// startStages runs once the manifests' custom resources are defined.
func (r *run) startStages(_ context.Context, problems *source.Problems) error {
	before := len(*problems)
	for _, object := range r.Scenario.Manifests {
		if !isStage(object) {
			continue
		}
		stage, err := nodes.ParseStage(object.JSON)
		if err != nil {
			return err
		}
		if apiVersion, kind := stage.Resource(); !r.serves(apiVersion, kind) {
			problems.Add(object.LineOf("spec.resourceRef"), fmt.Sprintf("%s acts on %s %s, which the cluster does not serve", object.ID(), apiVersion, kind),
				"correct it (apiGroup holds the version too, as in apps/v1), or add the CustomResourceDefinition to `manifests`")
		}
	}
	if len(*problems) > before || !r.staged.Any() {
		return nil
	}
	return r.cluster.StartStages()
}

func (r *run) serves(apiVersion, kind string) bool {
	served, err := r.cluster.Admin.Discovery().ServerResourcesForGroupVersion(apiVersion)
	return err == nil && slices.ContainsFunc(served.APIResources, func(resource metav1.APIResource) bool { return resource.Kind == kind })
}
