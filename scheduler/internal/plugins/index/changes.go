package index

import (
	"fmt"
	"iter"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
)

// maxChangedKeys bounds what piles up while no pod needs the index.
const maxChangedKeys = 1 << 17

// changes knows which objects of an informer's store have changed.
//
// An event handler of ours could run after the scheduler's own, which wakes pods. An index function
// runs under the store's lock before any handler does, so that is where changes are noted.
type changes[T any] struct {
	store     cache.Indexer
	indexName string

	mutex      sync.Mutex
	keys       sets.Set[string]
	overflowed bool
}

// follow also indexes the store by values, if that is not nil.
func follow[T any](informer cache.SharedIndexInformer, values func(*T) []string) (*changes[T], error) {
	c := &changes[T]{store: informer.GetIndexer(), keys: sets.New[string]()}
	c.indexName = fmt.Sprintf("fleetsim.io/changes-%p", c)
	err := informer.AddIndexers(cache.Indexers{c.indexName: func(object any) ([]string, error) {
		c.note(object)
		if typed, ok := object.(*T); ok && values != nil {
			return values(typed), nil
		}
		return nil, nil
	}})
	if err != nil {
		return nil, err
	}
	// A relist drops objects without indexing them. The scheduler wakes no pod for a deletion.
	_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: c.note})
	return c, err
}

func (c *changes[T]) note(object any) {
	key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(object)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if err != nil || len(c.keys) >= maxChangedKeys {
		c.overflowed = true
		return
	}
	c.keys.Insert(key)
}

// drain yields each changed key with its object, which is nil if it is gone.
// After an overflow it yields the known keys and all that the store has.
func (c *changes[T]) drain(known iter.Seq[string]) iter.Seq2[string, *T] {
	var keys sets.Set[string]
	c.mutex.Lock()
	overflowed := c.overflowed
	if overflowed || len(c.keys) > 0 {
		keys, c.keys, c.overflowed = c.keys, sets.New[string](), false
	}
	c.mutex.Unlock()
	if overflowed {
		keys.Insert(c.store.ListKeys()...)
		for key := range known {
			keys.Insert(key)
		}
	}
	return func(yield func(string, *T) bool) {
		for key := range keys {
			object, _, _ := c.store.GetByKey(key) // an informer's store returns no errors
			typed, _ := object.(*T)
			if !yield(key, typed) {
				return
			}
		}
	}
}
