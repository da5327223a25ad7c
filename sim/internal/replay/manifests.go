package replay

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetsim/fleetsim/sim/internal/apply"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

func manifestSubject(object manifest.Object) apply.Subject {
	return apply.Subject{Name: object.ID(), LineOf: object.LineOf}
}

// applyManifests leaves out whatever makes pods. Those objects follow at time zero, when the
// fleet is ready and the policies are in force, so that their pods are measured like any other.
func (r *run) applyManifests(ctx context.Context, problems *source.Problems) error {
	for _, object := range r.Scenario.Manifests {
		if !apply.MakesPods(object) {
			if err := r.applyOne(ctx, object, problems); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) applyPodMakers(ctx context.Context) error {
	if err := r.resumeImport(ctx); err != nil {
		return err
	}
	var problems source.Problems
	for _, object := range r.Scenario.Manifests {
		if apply.MakesPods(object) {
			if err := r.applyOne(ctx, object, &problems); err != nil {
				return err
			}
		}
	}
	return problems.Err()
}

func (r *run) applyOne(ctx context.Context, object manifest.Object, problems *source.Problems) error {
	if r.skips(object) || isStage(object) {
		return nil
	}
	r.cluster.Observer.Step()
	if apply.MakesPods(object) && r.applier.Spent(ctx, object) {
		r.cluster.Observer.Find("noEffect", fmt.Sprintf("%s: %s still exists, finished or being deleted, so applying it starts nothing", object.Position, object.ID()))
	}
	if err := r.applier.Apply(ctx, object); err != nil && !deniedPod(object, err) {
		return blame(problems, manifestSubject(object), err)
	}
	if apply.MakesPods(object) && r.virtual() {
		// Its pods take their place in the queue before the next object's.
		return r.cluster.Ledger.Wait(ctx)
	}
	if strings.HasSuffix(object.Kind, "PolicyBinding") || scenario.IsWebhookConfiguration(object) || object.Kind == "Namespace" {
		// These decide how the objects after them are admitted.
		if err := r.catchUp(ctx); err != nil {
			return err
		}
		return r.cluster.AwaitAdmission(ctx)
	}
	return nil
}

func deniedPod(object manifest.Object, err error) bool {
	var pod corev1.Pod
	return apply.KindOf(object) == apply.Pod && json.Unmarshal(object.JSON, &pod) == nil && apply.Denied(&pod, err)
}

// applyGenerated creates the claim templates and other objects that the workloads call for.
func (r *run) applyGenerated(ctx context.Context, problems *source.Problems) error {
	for _, generated := range r.timeline.Setup {
		object, err := asManifest(generated.Object, generated.Position)
		if err != nil {
			return err
		}
		if err := blame(problems, manifestSubject(object), r.applier.Apply(ctx, object)); err != nil {
			return err
		}
	}
	return nil
}

func asManifest(typed runtime.Object, at source.Position) (manifest.Object, error) {
	metadata, err := meta.Accessor(typed)
	if err != nil {
		return manifest.Object{}, err
	}
	object := manifest.Object{Position: at, Namespace: metadata.GetNamespace(), Name: metadata.GetName()}
	object.APIVersion, object.Kind = typed.GetObjectKind().GroupVersionKind().ToAPIVersionAndKind()
	object.JSON, err = json.Marshal(typed)
	return object, err
}

// tryLaterManifests has the server judge, as dry runs, the objects that are applied during the run.
func (r *run) tryLaterManifests(ctx context.Context, problems *source.Problems) error {
	// What an event applies can rest on a namespace, a kind or a deletion that comes later.
	definesKinds, deletes := false, false
	for _, e := range r.Scenario.Events {
		deletes = deletes || len(e.Delete) > 0
		for _, object := range e.Apply {
			definesKinds = definesKinds || object.Kind == "CustomResourceDefinition"
		}
	}
	for i, object := range r.Scenario.Applied()[len(r.Scenario.Import.Objects):] {
		atStart := i < len(r.Scenario.Manifests)
		if r.skips(object) || atStart && !apply.MakesPods(object) {
			continue
		}
		err := r.applier.Try(ctx, object)
		mayChange := apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || meta.IsNoMatchError(err) && definesKinds ||
			deletes && r.applier.Exists(ctx, object)
		if err == nil || deniedPod(object, err) || !atStart && mayChange {
			continue
		}
		if err := blame(problems, manifestSubject(object), err); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) applyNow(ctx context.Context, objects []manifest.Object, action *event.Action) error {
	action.Detail = describeObjects(objects)
	var problems source.Problems
	for _, object := range objects {
		if err := r.applyOne(ctx, object, &problems); err != nil {
			return err
		}
	}
	if len(problems) > 0 {
		return problems.Err()
	}
	r.cluster.FleetChanged()
	if err := r.catchUp(ctx); err != nil {
		return err
	}
	return r.cluster.AwaitAdmission(ctx)
}

func (r *run) deleteNow(ctx context.Context, objects []manifest.Object, action *event.Action) error {
	action.Detail = describeObjects(objects)
	var problems source.Problems
	for _, object := range objects {
		found, err := r.applier.Exists(ctx, object), error(nil)
		switch {
		case !found && !r.skips(object):
			r.cluster.Observer.Find("noEffect", fmt.Sprintf("%s: there was no %s to delete", object.Position, object.ID()))
		case found && apply.KindOf(object) == apply.Node:
			err = r.fleet.Remove(ctx, []string{object.Name}, action)
		case found:
			err = r.applier.Delete(ctx, object)
		}
		if err := blame(&problems, manifestSubject(object), err); err != nil {
			return err
		}
	}
	if len(problems) > 0 {
		return problems.Err()
	}
	return r.cluster.AwaitAdmission(ctx)
}

func describeObjects(objects []manifest.Object) string {
	switch len(objects) {
	case 0:
		return ""
	case 1:
		return objects[0].ID()
	}
	return fmt.Sprintf("%s and %d more", objects[0].ID(), len(objects)-1)
}
