// Package apply sends a scenario's manifests to the API server as kubectl would, and turns its
// refusals into problems at a file and line.
package apply

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/utils/ptr"

	"github.com/fleetsim/fleetsim/sim/internal/manifest"
)

const fieldManager = "fleetsim"

// Applier applies and deletes manifests on one cluster.
type Applier struct {
	client dynamic.Interface
	mapper *restmapper.DeferredDiscoveryRESTMapper
}

// New returns an applier that acts as the given client.
func New(config *rest.Config) (*Applier, error) {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	apis, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Applier{client, restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(apis))}, nil
}

// KindOf gives a manifest's API group and kind.
func KindOf(object manifest.Object) schema.GroupKind {
	return object.GroupVersionKind().GroupKind()
}

func (a *Applier) resource(object manifest.Object) (dynamic.ResourceInterface, error) {
	kind := object.GroupVersionKind()
	mapping, err := a.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return nil, err
	}
	resource := a.client.Resource(mapping.Resource)
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		return resource, nil
	}
	if object.Namespace == "" {
		return resource.Namespace(metav1.NamespaceDefault), nil
	}
	return resource.Namespace(object.Namespace), nil
}

// Apply creates or updates the object, with strict field validation. The error is the server's.
func (a *Applier) Apply(ctx context.Context, object manifest.Object) error {
	stored, err := a.send(ctx, object, nil)
	if err != nil || KindOf(object) != customResourceDefinition {
		return err
	}
	return a.awaitDefinition(ctx, stored)
}

// Try is Apply as a dry run.
func (a *Applier) Try(ctx context.Context, object manifest.Object) error {
	_, err := a.send(ctx, object, []string{metav1.DryRunAll})
	return err
}

// send creates pods outright, so that each passes admission as one create request.
func (a *Applier) send(ctx context.Context, object manifest.Object, dryRun []string) (*unstructured.Unstructured, error) {
	resource, err := a.resource(object)
	if err != nil {
		return nil, err
	}
	body := &unstructured.Unstructured{}
	if err := body.UnmarshalJSON(object.JSON); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	strictCreate := metav1.CreateOptions{DryRun: dryRun, FieldManager: fieldManager, FieldValidation: metav1.FieldValidationStrict}
	if !scheme.Scheme.Recognizes(object.GroupVersionKind()) {
		// Server-side apply can prune a custom resource's unknown fields in silence. Create does not.
		trial := strictCreate
		trial.DryRun = []string{metav1.DryRunAll}
		if _, err := resource.Create(ctx, body, trial); apierrors.IsBadRequest(err) {
			return nil, err
		}
	}
	if KindOf(object) != Pod && object.Name != "" {
		// Server-side apply records whose fields they are, so that a later version can drop some.
		return resource.Patch(ctx, object.Name, types.ApplyPatchType, object.JSON, metav1.PatchOptions{
			DryRun: dryRun, FieldManager: fieldManager, Force: ptr.To(true), FieldValidation: metav1.FieldValidationStrict,
		})
	}
	if a.Exists(ctx, object) {
		return resource.Patch(ctx, object.Name, types.StrategicMergePatchType, object.JSON, metav1.PatchOptions{
			DryRun: dryRun, FieldManager: fieldManager, FieldValidation: metav1.FieldValidationStrict,
		})
	}
	return resource.Create(ctx, body, strictCreate)
}

// awaitDefinition returns once the defined kind can be found. The server announces that nowhere.
func (a *Applier) awaitDefinition(ctx context.Context, definition *unstructured.Unstructured) error {
	group, _, _ := unstructured.NestedString(definition.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(definition.Object, "spec", "names", "kind")
	err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 30*time.Second, true, func(context.Context) (bool, error) {
		a.mapper.Reset()
		_, err := a.mapper.RESTMapping(schema.GroupKind{Group: group, Kind: kind})
		return err == nil, nil
	})
	if err != nil && ctx.Err() == nil {
		return apierrors.NewBadRequest(fmt.Sprintf("kind %s was never served: it has no served version, or its names are taken", kind))
	}
	return err
}

// Exists says whether the server has an object of that kind and name.
func (a *Applier) Exists(ctx context.Context, object manifest.Object) bool {
	return a.get(ctx, object) != nil
}

func (a *Applier) get(ctx context.Context, object manifest.Object) *unstructured.Unstructured {
	resource, err := a.resource(object)
	if err != nil {
		return nil
	}
	stored, err := resource.Get(ctx, object.Name, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return stored
}

// Spent says whether the server's object of that name is being deleted, or is a pod or Job that has finished.
func (a *Applier) Spent(ctx context.Context, object manifest.Object) bool {
	stored := a.get(ctx, object)
	if stored == nil {
		return false
	}
	phase, _, _ := unstructured.NestedString(stored.Object, "status", "phase")
	completed, _, _ := unstructured.NestedString(stored.Object, "status", "completionTime")
	return stored.GetDeletionTimestamp() != nil || phase == "Succeeded" || phase == "Failed" || completed != ""
}

// Delete removes the object and, in the background, what it owns.
func (a *Applier) Delete(ctx context.Context, object manifest.Object) error {
	resource, err := a.resource(object)
	if err == nil {
		err = resource.Delete(ctx, object.Name, metav1.DeleteOptions{PropagationPolicy: ptr.To(metav1.DeletePropagationBackground)})
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// The kinds that replay treats apart.
var (
	Pod                      = schema.GroupKind{Kind: "Pod"}
	Node                     = schema.GroupKind{Kind: "Node"}
	customResourceDefinition = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}

	podMakers = []schema.GroupKind{
		Pod, {Group: "batch", Kind: "Job"},
		{Group: "apps", Kind: "Deployment"}, {Group: "apps", Kind: "ReplicaSet"}, {Group: "apps", Kind: "StatefulSet"}, {Group: "apps", Kind: "DaemonSet"},
	}
	callers = []schema.GroupKind{
		{Group: "admissionregistration.k8s.io", Kind: "MutatingWebhookConfiguration"},
		{Group: "admissionregistration.k8s.io", Kind: "ValidatingWebhookConfiguration"},
		{Group: "apiregistration.k8s.io", Kind: "APIService"},
	}
	unattended = []schema.GroupKind{
		{Kind: "ReplicationController"},
		{Group: "batch", Kind: "CronJob"}, {Group: "autoscaling", Kind: "HorizontalPodAutoscaler"},
	}
)

// MakesPods is true of a pod, and of what a controller here makes pods from.
func MakesPods(object manifest.Object) bool { return slices.Contains(podMakers, KindOf(object)) }

// CallsOut is true of an object that would have the API server call an address.
func CallsOut(object manifest.Object) bool { return slices.Contains(callers, KindOf(object)) }

// Unattended is true of an object that does nothing without a controller that does not run here.
func Unattended(object manifest.Object) bool { return slices.Contains(unattended, KindOf(object)) }

// Get returns the server's object of that kind and name.
func (a *Applier) Get(ctx context.Context, object manifest.Object) (*unstructured.Unstructured, error) {
	resource, err := a.resource(object)
	if err != nil {
		return nil, err
	}
	return resource.Get(ctx, object.Name, metav1.GetOptions{})
}
