// Package fence tells when the API server's own informers hold everything that has been written.
package fence

import (
	"context"
	"fmt"
	"reflect"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"
)

// Fence follows informers by the versions that reach a handler, which is later than they reach the store. The
// store's own version is not kept under an emulated version before 1.36.
type Fence struct {
	lastWrite func(schema.GroupResource) uint64

	mu        sync.Mutex
	positions map[schema.GroupResource]uint64
	advanced  chan struct{} // Nil while nobody waits.
}

// New returns a fence that learns from lastWrite what each resource's informer has to reach.
func New(lastWrite func(schema.GroupResource) uint64) *Fence {
	return &Fence{lastWrite: lastWrite, positions: map[schema.GroupResource]uint64{}}
}

// FollowAll follows the informers that the factory has started, but for one resource.
func (f *Fence) FollowAll(ctx context.Context, factory informers.SharedInformerFactory, except schema.GroupResource) error {
	started := factory.WaitForCacheSyncWithContext(ctx)
	if err := started.AsError(); err != nil {
		return err
	}
	for pointer := range started.Synced {
		example := reflect.New(pointer.Elem()).Interface().(runtime.Object)
		kinds, _, err := scheme.Scheme.ObjectKinds(example)
		if err != nil {
			return err
		}
		resource, _ := meta.UnsafeGuessKindToResource(kinds[0])
		if resource.GroupResource() == except {
			continue
		}
		if err := f.Follow(resource.GroupResource(), factory.InformerFor(example, nil)); err != nil {
			return err
		}
	}
	return nil
}

// Follow adds an informer. Call it before anything of that resource is deleted: a deletion leaves no trace.
func (f *Fence) Follow(resource schema.GroupResource, informer cache.SharedInformer) error {
	f.advance(resource, "0")
	seen := func(object any) {
		if accessor, err := meta.Accessor(object); err == nil {
			f.advance(resource, accessor.GetResourceVersion())
		} else { // A deletion that a new list revealed.
			f.advance(resource, informer.LastSyncResourceVersion())
		}
	}
	_, err := informer.AddEventHandlerWithResyncPeriod(cache.ResourceEventHandlerFuncs{
		AddFunc: seen, UpdateFunc: func(_, object any) { seen(object) }, DeleteFunc: seen,
	}, 0)
	return err
}

func (f *Fence) advance(resource schema.GroupResource, version string) {
	revision, err := strconv.ParseUint(version, 10, 64)
	if err != nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.positions[resource] = max(f.positions[resource], revision)
	if f.advanced != nil {
		close(f.advanced)
		f.advanced = nil
	}
}

// Await returns once every informer holds the writes made before the call.
func (f *Fence) Await(ctx context.Context) error {
	f.mu.Lock()
	targets := make(map[schema.GroupResource]uint64, len(f.positions))
	for resource := range f.positions {
		targets[resource] = f.lastWrite(resource)
	}
	f.mu.Unlock()
	for resource, target := range targets {
		for advanced := f.behind(resource, target); advanced != nil; advanced = f.behind(resource, target) {
			select {
			case <-advanced:
			case <-ctx.Done():
				return fmt.Errorf("waiting for the API server's informer of %s to reach revision %d: %w", resource, target, context.Cause(ctx))
			}
		}
	}
	return nil
}

// behind returns a channel that closes at the next event, or nil if the resource has reached the target.
func (f *Fence) behind(resource schema.GroupResource, target uint64) <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.positions[resource] >= target {
		return nil
	}
	if f.advanced == nil {
		f.advanced = make(chan struct{})
	}
	return f.advanced
}
