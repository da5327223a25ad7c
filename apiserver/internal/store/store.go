// Package store builds each resource's storage from upstream's etcd store and watch cache, reports every
// write, and keeps etcd's history short.
package store

import (
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"

	"go.etcd.io/etcd/client/v3/kubernetes"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/cacher"
	"k8s.io/apiserver/pkg/storage/etcd3"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/tools/cache"
)

// Config says how to reach etcd and whom to tell of writes.
type Config struct {
	// NewClient is called once per resource, because etcd withholds progress notices from every watch on a
	// stream while one of them lags.
	NewClient func() (*kubernetes.Client, error)
	// Shortcuts switches on the wrappers in shortcuts.go.
	Shortcuts bool
	// TrackFields leaves out untrackedUntilApplied.
	TrackFields bool
	// OnWrite may be nil.
	OnWrite func(schema.GroupResource, uint64)
}

// Store is the storage of one API server.
type Store struct {
	config    Config
	compactor *compactor

	mu        sync.Mutex
	lastWrite map[schema.GroupResource]*atomic.Uint64
	open      map[*resourceStorage]struct{}
}

// resourceStorage is one opened storage. A resource has one for each version that is served.
type resourceStorage struct {
	lastWrite *atomic.Uint64
	cacher    *cacher.Cacher // Nil for a resource without a watch cache.
	destroy   func()
}

// New returns a store that compacts etcd until it is closed.
func New(config Config) (*Store, error) {
	client, err := config.NewClient()
	if err != nil {
		return nil, err
	}
	s := &Store{config: config, lastWrite: map[schema.GroupResource]*atomic.Uint64{}, open: map[*resourceStorage]struct{}{}}
	s.compactor = startCompactor(client.Client, s.oldestUncached)
	return s, nil
}

// Close stops compaction and destroys any storage that the server has left open.
func (s *Store) Close() {
	s.compactor.stop()
	for _, opened := range s.opened() {
		opened.destroy()
	}
}

// LastWrite returns the revision of the resource's newest write, or 0.
func (s *Store) LastWrite(resource schema.GroupResource) uint64 {
	return s.lastWriteOf(resource).Load()
}

func (s *Store) lastWriteOf(resource schema.GroupResource) *atomic.Uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lastWrite[resource] == nil {
		s.lastWrite[resource] = new(atomic.Uint64)
	}
	return s.lastWrite[resource]
}

func (s *Store) opened() []*resourceStorage {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make([]*resourceStorage, 0, len(s.open))
	for opened := range s.open {
		all = append(all, opened)
	}
	return all
}

// Wrap returns a getter with the stock getter's options, whose storage comes from s.
func (s *Store) Wrap(stock generic.RESTOptionsGetter) generic.RESTOptionsGetter {
	return optionsGetter{stock: stock, store: s}
}

type optionsGetter struct {
	stock generic.RESTOptionsGetter
	store *Store
}

func (g optionsGetter) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	options, err := g.stock.GetRESTOptions(resource, example)
	if err != nil {
		return options, err
	}
	// k8s.io/apiserver/pkg/server/options/etcd.go shows whether it wants a watch cache only by its choice of function.
	cached := reflect.ValueOf(options.Decorator).Pointer() != reflect.ValueOf(generic.UndecoratedStorage).Pointer()
	options.Decorator = func(
		backend *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
		newObject, newList func() runtime.Object, attrs storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers,
	) (storage.Interface, factory.DestroyFunc, error) {
		return g.store.openResource(backend, cached, cacher.Config{
			Versioner:           storage.APIObjectVersioner{},
			GroupResource:       backend.GroupResource,
			EventsHistoryWindow: backend.EventsHistoryWindow,
			Codec:               backend.Codec,
			ResourcePrefix:      prefix,
			KeyFunc:             key,
			NewFunc:             newObject,
			NewListFunc:         newList,
			GetAttrsFunc:        attrs,
			IndexerFuncs:        triggers,
			Indexers:            indexers,
		})
	}
	return options, nil
}

// openResource stands in for k8s.io/apiserver/pkg/registry/generic/registry/storage_factory.go, which opens its
// own connection and so gives no way to change the client or to see a write's revision.
func (s *Store) openResource(backend *storagebackend.ConfigForResource, cached bool, shape cacher.Config) (storage.Interface, factory.DestroyFunc, error) {
	opened := &resourceStorage{lastWrite: s.lastWriteOf(backend.GroupResource)}
	result, closeEtcd, err := s.openEtcd(backend, shape, opened.lastWrite)
	if err != nil {
		return nil, nil, fmt.Errorf("opening storage for %s: %w", backend.GroupResource, err)
	}
	stopCache := func() {}
	if cached {
		if s.config.Shortcuts {
			result = &soleWriter{Interface: result, lastWrite: opened.lastWrite}
		}
		shape.Storage = result
		if opened.cacher, err = cacher.NewCacherFromConfig(shape); err != nil {
			closeEtcd()
			return nil, nil, fmt.Errorf("starting the watch cache for %s: %w", backend.GroupResource, err)
		}
		delegator := cacher.NewCacheDelegator(opened.cacher, result)
		result = resumingWatches{delegator}
		stopCache = func() {
			delegator.Stop()
			opened.cacher.Stop()
		}
	}
	if s.config.Shortcuts && !s.config.TrackFields {
		result = untrackedUntilApplied{result}
	}
	opened.destroy = sync.OnceFunc(func() {
		s.mu.Lock()
		delete(s.open, opened)
		s.mu.Unlock()
		stopCache()
		closeEtcd()
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[opened] = struct{}{}
	return result, opened.destroy, nil
}

func (s *Store) openEtcd(backend *storagebackend.ConfigForResource, shape cacher.Config, lastWrite *atomic.Uint64) (storage.Interface, func(), error) {
	client, err := s.config.NewClient()
	if err != nil {
		return nil, nil, err
	}
	// Closing an in-process client always reports its own cancellation.
	closeClient := func() { _ = client.Close() }
	client.Kubernetes = reportingKV{Interface: client.Kubernetes, report: func(revision uint64) {
		raise(lastWrite, revision)
		if s.config.OnWrite != nil {
			s.config.OnWrite(backend.GroupResource, revision)
		}
		s.compactor.noteWrite(revision)
	}}

	transformer := backend.Transformer
	if transformer == nil {
		transformer = identity.NewEncryptCheckTransformer()
	}
	decoder := etcd3.NewDefaultDecoder(backend.Codec, shape.Versioner)
	deletesCorrupt := utilfeature.DefaultFeatureGate.Enabled(features.AllowUnsafeMalformedObjectDeletion)
	if deletesCorrupt {
		transformer = etcd3.WithCorruptObjErrorHandlingTransformer(transformer)
		decoder = etcd3.WithCorruptObjErrorHandlingDecoder(decoder)
	}
	// The store decodes with this codec only for watches. Objects that a request may change come from decoder.
	watchCodec := backend.Codec
	if s.config.Shortcuts {
		watchCodec = interningCodec{watchCodec}
	}
	raw, err := etcd3.New(client, s.compactor, watchCodec, shape.NewFunc, shape.NewListFunc, backend.Prefix, shape.ResourcePrefix,
		backend.GroupResource, transformer, backend.LeaseManagerConfig, decoder, shape.Versioner)
	if err != nil {
		closeClient()
		return nil, nil, err
	}
	var result storage.Interface = raw
	if deletesCorrupt {
		result = etcd3.NewStoreWithUnsafeCorruptObjectDeletion(result, backend.GroupResource)
	}
	return result, func() {
		raw.Close()
		closeClient()
	}, nil
}
