package settle

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/informers/admissionregistration"
	"k8s.io/client-go/informers/apps"
	"k8s.io/client-go/informers/batch"
	"k8s.io/client-go/informers/core"
	"k8s.io/client-go/informers/discovery"
	"k8s.io/client-go/informers/internalinterfaces"
	"k8s.io/client-go/informers/policy"
	"k8s.io/client-go/informers/rbac"
	resourceinformers "k8s.io/client-go/informers/resource"
	"k8s.io/client-go/informers/scheduling"
	"k8s.io/client-go/informers/storage"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"
)

// Lens changes what a handler sees of one resource.
type Lens struct {
	Resource schema.GroupResource
	Wrap     func(cache.ResourceEventHandler) cache.ResourceEventHandler
}

// Factory is one component's view of the shared informers. The ledger follows every handler that
// is added through it, in the API groups that the scheduler and controllers react to.
// Add handlers before the informers start, or while nothing is being written.
type Factory struct {
	informers.SharedInformerFactory
	ledger *Ledger
	owner  string
	lenses []Lens
}

// Informers returns owner's view of the shared informers.
func (l *Ledger) Informers(shared informers.SharedInformerFactory, owner string, lenses ...Lens) *Factory {
	return &Factory{SharedInformerFactory: shared, ledger: l, owner: owner, lenses: lenses}
}

func (f *Factory) Admissionregistration() admissionregistration.Interface {
	return admissionregistration.New(f, metav1.NamespaceAll, nil)
}
func (f *Factory) Apps() apps.Interface     { return apps.New(f, metav1.NamespaceAll, nil) }
func (f *Factory) Batch() batch.Interface   { return batch.New(f, metav1.NamespaceAll, nil) }
func (f *Factory) Core() core.Interface     { return core.New(f, metav1.NamespaceAll, nil) }
func (f *Factory) Policy() policy.Interface { return policy.New(f, metav1.NamespaceAll, nil) }
func (f *Factory) Resource() resourceinformers.Interface {
	return resourceinformers.New(f, metav1.NamespaceAll, nil)
}
func (f *Factory) Scheduling() scheduling.Interface {
	return scheduling.New(f, metav1.NamespaceAll, nil)
}
func (f *Factory) Storage() storage.Interface { return storage.New(f, metav1.NamespaceAll, nil) }

// InformerFor is where every typed informer of the groups above comes from.
func (f *Factory) InformerFor(obj runtime.Object, build internalinterfaces.NewInformerFunc) cache.SharedIndexInformer {
	shared := f.SharedInformerFactory.InformerFor(obj, build)
	kinds, _, err := scheme.Scheme.ObjectKinds(obj)
	if err != nil {
		f.ledger.Fail(err)
		return shared
	}
	name, _ := meta.UnsafeGuessKindToResource(kinds[0])
	return &informer{SharedIndexInformer: shared, factory: f, resource: name.GroupResource()}
}

// ForResource returns a followed informer for a built-in resource.
func (f *Factory) ForResource(name schema.GroupVersionResource) (informers.GenericInformer, error) {
	shared, err := f.SharedInformerFactory.ForResource(name)
	if err != nil {
		return nil, err
	}
	return f.Follow(name.GroupResource(), shared), nil
}

// Follow has the ledger follow an informer that was made elsewhere.
func (f *Factory) Follow(name schema.GroupResource, shared informers.GenericInformer) informers.GenericInformer {
	return genericInformer{shared, &informer{SharedIndexInformer: shared.Informer(), factory: f, resource: name}}
}

type genericInformer struct {
	informers.GenericInformer
	followed cache.SharedIndexInformer
}

func (g genericInformer) Informer() cache.SharedIndexInformer { return g.followed }

type informer struct {
	cache.SharedIndexInformer
	factory  *Factory
	resource schema.GroupResource
}

type registration struct {
	cache.ResourceEventHandlerRegistration
	reader *reader
}

func (i *informer) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(handler, cache.HandlerOptions{})
}

func (i *informer) AddEventHandlerWithResyncPeriod(handler cache.ResourceEventHandler, period time.Duration) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(handler, cache.HandlerOptions{ResyncPeriod: &period})
}

func (i *informer) AddEventHandlerWithOptions(handler cache.ResourceEventHandler, options cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	f := i.factory
	for _, lens := range f.lenses {
		if lens.Resource == i.resource {
			handler = lens.Wrap(handler)
		}
	}
	// The initial list comes in no order, so it is counted apart from the reader's position.
	listing := f.ledger.Account(f.owner + " listing " + i.resource.String())
	listing.Added()
	reader := f.ledger.newReader(i.resource, f.owner, handler)
	added, err := i.SharedIndexInformer.AddEventHandlerWithOptions(reader, options)
	if err != nil {
		reader.retire()
		listing.Done()
		return nil, err
	}
	go func() {
		<-added.HasSyncedChecker().Done()
		listing.Done()
	}()
	return registration{added, reader}, nil
}

func (i *informer) RemoveEventHandler(handle cache.ResourceEventHandlerRegistration) error {
	if ours, ok := handle.(registration); ok {
		ours.reader.retire()
		handle = ours.ResourceEventHandlerRegistration
	}
	return i.SharedIndexInformer.RemoveEventHandler(handle)
}

// Discovery and Rbac are read by controllers that run only in a cluster that outside clients use.
func (f *Factory) Discovery() discovery.Interface { return discovery.New(f, metav1.NamespaceAll, nil) }
func (f *Factory) Rbac() rbac.Interface           { return rbac.New(f, metav1.NamespaceAll, nil) }
