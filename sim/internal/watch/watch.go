// Package watch adapts typed functions to client-go's untyped informer handlers.
package watch

import "k8s.io/client-go/tools/cache"

// Changes calls changed for every event of the informer.
// Before is nil for an object that is new, and after is nil for one that has gone.
func Changes[T any](informer cache.SharedIndexInformer, changed func(before, after *T)) error {
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { changed(nil, obj.(*T)) },
		UpdateFunc: func(old, obj any) { changed(old.(*T), obj.(*T)) },
		DeleteFunc: func(obj any) {
			// Anything else is the tombstone of a relist, at which the ledger fails the run.
			if gone, ok := obj.(*T); ok {
				changed(gone, nil)
			}
		},
	})
	return err
}
