package store

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/utils/ptr"
)

const watchBufferEvents = 1024

// resumingWatches hides from clients that k8s.io/apiserver/pkg/storage/cacher/cacher.go ends a watch which
// falls as few as ten events behind. On a busy machine every watch does. The watch goes on from the cache's
// history instead, with no event lost or repeated.
type resumingWatches struct{ storage.Interface }

func (r resumingWatches) Watch(ctx context.Context, key string, opts storage.ListOptions) (watch.Interface, error) {
	source, err := r.Interface.Watch(ctx, key, opts)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	w := &resumingWatch{events: make(chan watch.Event, watchBufferEvents), cancel: cancel}
	if !ptr.Deref(opts.SendInitialEvents, false) && opts.ResourceVersion != "0" {
		w.position = opts.ResourceVersion
	}
	go func() {
		defer close(w.events)
		for w.forward(ctx, source) {
			opts.ResourceVersion, opts.ResourceVersionMatch, opts.SendInitialEvents = w.position, "", nil
			var err error
			if source, err = r.Interface.Watch(ctx, key, opts); err != nil {
				return // The cache has stopped. The client sees an ordinary end and asks again.
			}
		}
	}()
	return w, nil
}

type resumingWatch struct {
	events chan watch.Event
	cancel context.CancelFunc
	// position is the version to resume from. It is empty during the initial events, which come in no order.
	position string
}

func (w *resumingWatch) ResultChan() <-chan watch.Event { return w.events }
func (w *resumingWatch) Stop()                          { w.cancel() }

// forward passes on events until the source ends, and reports whether the watch should resume.
func (w *resumingWatch) forward(ctx context.Context, source watch.Interface) bool {
	defer source.Stop()
	for {
		var event watch.Event
		var open bool
		select {
		case event, open = <-source.ResultChan():
		case <-ctx.Done():
			return false
		}
		if !open {
			return w.position != "" && ctx.Err() == nil
		}
		w.advance(event)
		select {
		case w.events <- event:
		case <-ctx.Done():
			return false
		}
	}
}

func (w *resumingWatch) advance(event watch.Event) {
	object, err := meta.Accessor(event.Object)
	switch {
	case err != nil || event.Type == watch.Error:
		w.position = ""
	case w.position != "", event.Type == watch.Modified, event.Type == watch.Deleted,
		event.Type == watch.Bookmark && object.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true":
		w.position = object.GetResourceVersion()
	}
}
