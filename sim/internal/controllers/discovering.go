package controllers

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/restmapper"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/controller/garbagecollector"

	"github.com/fleetsim/fleetsim/sim/internal/settle"
)

// StartDiscovering starts the controllers that watch whatever resources the server has.
// Call it once the manifests' custom resources are defined, with the cluster settled.
func (s *Set) StartDiscovering(ctx context.Context) error {
	err := s.build(ctx, []builder{
		{"resource-claim-controller", s.DRA && s.Restores, s.resourceClaims},
		{"generic-garbage-collector", true, s.garbageCollector},
		{quotaAccount, s.Uses("", "ResourceQuota"), s.quota},
	})
	if err != nil {
		return err
	}
	return s.Start(ctx)
}

func (s *Set) garbageCollector(ctx context.Context, c controller) error {
	client, err := metadata.NewForConfig(c.config)
	if err != nil {
		return err
	}
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(c.client.Discovery()))
	collector, err := garbagecollector.NewGarbageCollector(ctx, c.client, client, mapper,
		garbagecollector.DefaultIgnoredResources(), s.newAnyInformers(c.informers, client), started())
	if err != nil {
		return err
	}
	const workers, syncPeriod = 20, 30 * time.Second
	s.run(func(ctx context.Context) { collector.Run(ctx, workers, syncPeriod) })
	period := syncPeriod
	if s.Open {
		period = discoveryPeriod
	}
	s.run(func(ctx context.Context) { collector.Sync(ctx, s.usedResources(c), period) })
	s.ready = append(s.ready, func() bool { return collector.IsSynced(klog.Logger{}) })
	return nil
}

func started() <-chan struct{} {
	closed := make(chan struct{})
	close(closed)
	return closed
}

// anyInformers serves built-in resources from the shared informers, and others by their metadata.
type anyInformers struct {
	typed    *settle.Factory
	metadata metadatainformer.SharedInformerFactory
	// open says that custom resources come and go at any time, which the ledger cannot follow.
	open bool
}

func (s *Set) newAnyInformers(typed *settle.Factory, client metadata.Interface) anyInformers {
	return anyInformers{typed, metadatainformer.NewSharedInformerFactory(client, 0), s.Open}
}

func (a anyInformers) ForResource(name schema.GroupVersionResource) (informers.GenericInformer, error) {
	if informer, err := a.typed.ForResource(name); err == nil {
		return informer, nil
	}
	if a.open {
		return a.metadata.ForResource(name), nil
	}
	return a.typed.Follow(name.GroupResource(), a.metadata.ForResource(name)), nil
}

func (a anyInformers) Start(stop <-chan struct{}) {
	a.typed.Start(stop)
	a.metadata.Start(stop)
}

// usedResources narrows discovery to the kinds of which the cluster can hold an object that a
// scenario made, which spares some sixty watches on empty resources.
type usedResources struct {
	discovery.ServerResourcesInterface
	kinds sets.Set[schema.GroupKind]
}

func (s *Set) usedResources(c controller) discovery.ServerResourcesInterface {
	if s.Open {
		return c.client.Discovery()
	}
	return usedResources{c.client.Discovery(), s.Kinds.Clone().Insert(
		schema.GroupKind{Kind: "Pod"},
		schema.GroupKind{Kind: "Node"},
		schema.GroupKind{Kind: "PersistentVolumeClaim"},
		schema.GroupKind{Group: "apps", Kind: "ReplicaSet"},
		schema.GroupKind{Group: "apps", Kind: "ControllerRevision"},
		schema.GroupKind{Group: "resource.k8s.io", Kind: "ResourceClaim"},
		schema.GroupKind{Group: "resource.k8s.io", Kind: "ResourceSlice"},
		schema.GroupKind{Group: "scheduling.k8s.io", Kind: "Workload"},
		schema.GroupKind{Group: "scheduling.k8s.io", Kind: "PodGroup"},
	)}
}

func (u usedResources) ServerPreferredResources() ([]*metav1.APIResourceList, error) {
	return u.narrow(u.ServerResourcesInterface.ServerPreferredResources())
}

func (u usedResources) ServerPreferredNamespacedResources() ([]*metav1.APIResourceList, error) {
	return u.narrow(u.ServerResourcesInterface.ServerPreferredNamespacedResources())
}

func (u usedResources) narrow(lists []*metav1.APIResourceList, err error) ([]*metav1.APIResourceList, error) {
	for _, list := range lists {
		group := schema.FromAPIVersionAndKind(list.GroupVersion, "").Group
		list.APIResources = slices.DeleteFunc(list.APIResources, func(resource metav1.APIResource) bool {
			return !u.kinds.Has(schema.GroupKind{Group: group, Kind: resource.Kind})
		})
	}
	return lists, err
}
