package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// restorer rebuilds an imported cluster, before time zero. The claim controller and the garbage
// collector start only afterwards, so neither sees a pod without its claims.
type restorer struct {
	*run
	// left holds, by kind, the objects that no stage has taken yet.
	left map[string][]manifest.Object

	mu       sync.Mutex
	uids     map[objectKey]types.UID
	problems source.Problems
}

type objectKey struct{ kind, namespace, name string }

// restoreStage creates the objects of one kind. Each is taken in before the next starts.
type restoreStage struct {
	kind   string
	create func(context.Context, manifest.Object) error
}

// restoreImport puts pods back before whatever would judge them, since they were admitted once
// already: policies, quotas, limit ranges, pod security levels and the scenario's own manifests.
func (r *run) restoreImport(ctx context.Context) error {
	if len(r.Scenario.Import.Objects) == 0 {
		return nil
	}
	r.stage("restoring the imported cluster")
	r.cluster.Observer.Restoring(true)
	defer r.cluster.Observer.Restoring(false)
	s := &restorer{run: r, left: map[string][]manifest.Object{}, uids: map[objectKey]types.UID{}}
	var kinds []string
	for _, object := range r.Scenario.Import.Objects {
		if s.left[object.Kind] == nil {
			kinds = append(kinds, object.Kind)
		}
		s.left[object.Kind] = append(s.left[object.Kind], object)
	}
	if err := s.watchRestored(); err != nil {
		return err
	}
	// A kubelet takes a running pod as it finds it, but would admit and start any other anew.
	var releases []func()
	for _, node := range s.left["Node"] {
		releases = append(releases, r.cluster.HoldKubelet(node.Name))
	}
	namespaces, apply := s.left["Namespace"], r.applier.Apply
	err := s.play(ctx, []restoreStage{
		{"Namespace", s.openNamespace}, {"ServiceAccount", apply}, {"PriorityClass", apply}, {"RuntimeClass", apply},
		{"DeviceClass", s.deviceClass}, {"ResourceClaimTemplate", apply}, {"Workload", apply}, {"PodGroup", apply},
		{"Node", s.node}, {"ResourceSlice", s.slice}, {"Pod", s.pod}, {"ResourceClaim", s.claim},
	})
	if err != nil {
		return err
	}
	for _, release := range releases {
		release()
	}
	r.cluster.FleetChanged()
	if err := r.enforce(ctx, nil); err != nil {
		return err
	}
	s.left["Namespace"] = namespaces
	var rest []restoreStage
	for _, kind := range kinds {
		rest = append(rest, restoreStage{kind, apply})
	}
	return s.play(ctx, rest)
}

// play stops after the first stage in which the server refuses anything, since later ones build on it.
func (s *restorer) play(ctx context.Context, stages []restoreStage) error {
	for _, stage := range stages {
		objects := s.left[stage.kind]
		if delete(s.left, stage.kind); len(objects) == 0 {
			continue
		}
		group, sending := errgroup.WithContext(ctx)
		group.SetLimit(burstClients)
		for _, object := range objects {
			if sending.Err() != nil {
				break
			}
			if stage.kind == "Pod" {
				s.announceRestored(object)
			}
			group.Go(func() error {
				err := stage.create(sending, object)
				s.mu.Lock()
				defer s.mu.Unlock()
				return blame(&s.problems, manifestSubject(object), err)
			})
		}
		if err := cmp.Or(group.Wait(), ctx.Err(), s.problems.Err()); err != nil {
			return err
		}
		if err := s.enforce(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}

func decodeRestored[T any](object manifest.Object) (*T, error) {
	typed := new(T)
	return typed, json.Unmarshal(object.JSON, typed)
}

func (s *restorer) remember(kind string, stored metav1.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.uids[objectKey{kind, stored.GetNamespace(), stored.GetName()}] = stored.GetUID()
}

// uid is empty for anything but a restored node or pod.
func (s *restorer) uid(kind, namespace, name string) types.UID {
	if kind == "Node" {
		namespace = ""
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.uids[objectKey{kind, namespace, name}]
}

// repairOwners gives owners their new UIDs, and drops those that would have the object collected.
func (s *restorer) repairOwners(object *metav1.ObjectMeta) {
	for i := range object.OwnerReferences {
		owner := &object.OwnerReferences[i]
		owner.UID = s.uid(owner.Kind, object.Namespace, owner.Name)
	}
	object.OwnerReferences = slices.DeleteFunc(object.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == "" })
}

// openNamespace leaves out the pod security levels, which follow once the pods are in.
func (s *restorer) openNamespace(ctx context.Context, object manifest.Object) error {
	namespace, err := decodeRestored[corev1.Namespace](object)
	if err != nil {
		return err
	}
	maps.DeleteFunc(namespace.Labels, func(key, _ string) bool { return strings.HasPrefix(key, "pod-security.kubernetes.io/") })
	if object.JSON, err = json.Marshal(namespace); err != nil {
		return err
	}
	return s.applier.Apply(ctx, object)
}

// deviceClass replaces a built-in class of that name. Applying over it would keep its other fields.
func (s *restorer) deviceClass(ctx context.Context, object manifest.Object) error {
	if err := s.applier.Delete(ctx, object); err != nil {
		return err
	}
	return s.applier.Apply(ctx, object)
}

func (s *restorer) node(ctx context.Context, object manifest.Object) error {
	node, err := decodeRestored[corev1.Node](object)
	if err != nil {
		return err
	}
	// Of all kinds, a Node alone keeps its status on create.
	if node, err = s.cluster.Admin.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{}); err == nil {
		s.remember("Node", node)
	}
	return err
}

func (s *restorer) slice(ctx context.Context, object manifest.Object) error {
	slice, err := decodeRestored[resourcev1.ResourceSlice](object)
	if err != nil {
		return err
	}
	s.repairOwners(&slice.ObjectMeta)
	return s.cluster.Admin.ResourceV1().RESTClient().Post().Resource("resourceslices").Body(slice).Do(ctx).Error()
}

func (s *restorer) claim(ctx context.Context, object manifest.Object) error {
	claim, err := decodeRestored[resourcev1.ResourceClaim](object)
	if err != nil {
		return err
	}
	s.repairOwners(&claim.ObjectMeta)
	client := s.cluster.Admin.ResourceV1().ResourceClaims(claim.Namespace)
	stored, err := client.Create(ctx, claim, metav1.CreateOptions{})
	if err != nil || claim.Status.Allocation == nil {
		return err
	}
	stored.Status.Allocation = claim.Status.Allocation
	for _, user := range claim.Status.ReservedFor {
		if user.UID = s.uid("Pod", claim.Namespace, user.Name); user.UID != "" {
			stored.Status.ReservedFor = append(stored.Status.ReservedFor, user)
		}
	}
	_, err = client.UpdateStatus(ctx, stored, metav1.UpdateOptions{})
	return err
}

// unlessGone overlooks a pod that has been removed already.
func unlessGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
