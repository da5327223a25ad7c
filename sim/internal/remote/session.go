package remote

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	resourceinformers "k8s.io/client-go/informers/resource/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/fleetsim/fleetsim/sim/internal/clock"
	"github.com/fleetsim/fleetsim/sim/internal/settle"
)

// Run is the parts of a run that a Session works with.
type Run struct {
	Ledger *settle.Ledger
	Clock  clock.Clock
	// Transform is applied to every object that an informer stores.
	Transform cache.TransformFunc
	// OnError hears of pods that could not be finished, and of nodes.ErrBadDuration.
	OnError func(error)
}

// Session is a run's connection to the cluster.
type Session struct {
	// Config and Client pass through the guard.
	Config *rest.Config
	Client kubernetes.Interface
	// Informers sees only the run's own pods, nodes, namespaces and slices. The caller starts it.
	Informers informers.SharedInformerFactory
	// DRA is false where the server has no resource.k8s.io/v1.
	DRA bool

	activity *activity
}

// Connect gives the ledger a quiet period to go by, and finishes pods on time until ctx ends.
func (t *Target) Connect(ctx context.Context, run Run) (*Session, error) {
	config, err := t.config()
	if err != nil {
		return nil, err
	}
	unguarded, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	s := &Session{Config: rest.CopyConfig(config), activity: newActivity(t, run.Ledger, run.Clock)}
	s.Config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return &guard{next: next, target: t, prefix: strings.TrimSuffix(server.Path, "/"), wrote: s.activity.wrote}
	})
	if s.Client, err = kubernetes.NewForConfig(s.Config); err != nil {
		return nil, err
	}
	if s.DRA, err = serves(s.Client, resourcev1.SchemeGroupVersion.String(), "resourceslices"); err != nil {
		return nil, err
	}
	s.narrowInformers(t, run.Transform)
	followed := run.Ledger.Informers(s.Informers, "the driver")
	finisher := &finisher{ctx: ctx, client: unguarded, run: run, activity: s.activity}
	return s, errors.Join(s.activity.watch(followed, s.DRA), finisher.watch(followed))
}

func (s *Session) narrowInformers(t *Target, transform cache.TransformFunc) {
	var nodes cache.Store
	s.Informers = informers.NewSharedInformerFactoryWithOptions(s.Client, 0, informers.WithTransform(func(obj any) (any, error) {
		if object, ok := obj.(metav1.Object); ok {
			object.SetManagedFields(nil)
		}
		// The scheduler's claims for extended resources have no label, so claims cannot be selected by it.
		if claim, ok := obj.(*resourcev1.ResourceClaim); ok && claim.Labels[RunLabel] != t.Run && !allocatedOn(claim, nodes) {
			claim.Status = resourcev1.ResourceClaimStatus{}
		}
		return transform(obj)
	}))
	ours := func(options *metav1.ListOptions) { options.LabelSelector = t.Selector() }
	byNamespace := func() cache.Indexers { return cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc} }
	nodes = s.Informers.InformerFor(&corev1.Node{}, func(c kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
		return coreinformers.NewFilteredNodeInformer(c, resync, byNamespace(), ours)
	}).GetStore()
	s.Informers.InformerFor(&corev1.Pod{}, func(c kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
		return coreinformers.NewFilteredPodInformer(c, metav1.NamespaceAll, resync, byNamespace(), ours)
	})
	s.Informers.InformerFor(&corev1.Namespace{}, func(c kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
		return coreinformers.NewFilteredNamespaceInformer(c, resync, byNamespace(), ours)
	})
	if s.DRA {
		s.Informers.InformerFor(&resourcev1.ResourceSlice{}, func(c kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
			return resourceinformers.NewFilteredResourceSliceInformer(c, resync, byNamespace(), ours)
		})
	}
}

// allocatedOn relies on a node's pool of devices having the node's name.
func allocatedOn(claim *resourcev1.ResourceClaim, nodes cache.Store) bool {
	return claim.Status.Allocation != nil && slices.ContainsFunc(claim.Status.Allocation.Devices.Results, func(r resourcev1.DeviceRequestAllocationResult) bool {
		_, exists, _ := nodes.GetByKey(r.Pool)
		return exists
	})
}

// AwaitAdmission gives the cluster time to take in what was written, since it does not say when it has.
func (s *Session) AwaitAdmission(ctx context.Context) error {
	for wait := s.activity.untilInForce(); wait > 0; wait = s.activity.untilInForce() {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}
