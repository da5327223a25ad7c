package settle

import (
	"fmt"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
)

// resource holds the revision of the latest write to one resource, and who must see it.
type resource struct {
	target  uint64
	readers []*reader
}

// reader is an informer handler that records how far it has read. An informer's own versions
// will not do, since they move before its handlers have run.
type reader struct {
	ledger   *Ledger
	resource *resource
	owner    string
	handler  cache.ResourceEventHandler
	position uint64
}

// followsWallClock is true of the resources that are written for as long as a cluster runs.
func followsWallClock(name schema.GroupResource) bool {
	return name.Resource == "events" || name.Resource == "leases"
}

// resourceNamed needs l.mu.
func (l *Ledger) resourceNamed(name schema.GroupResource) *resource {
	if l.resources[name] == nil {
		l.resources[name] = &resource{}
	}
	return l.resources[name]
}

// Wrote records a write to storage. The writer must still be counted as outstanding.
func (l *Ledger) Wrote(name schema.GroupResource, revision uint64) {
	if followsWallClock(name) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writes++
	r := l.resourceNamed(name)
	fellBehind := 0
	for _, reader := range r.readers {
		if reader.position >= r.target && reader.position < revision {
			fellBehind++
		}
	}
	r.target = max(r.target, revision)
	l.adjust(fellBehind)
}

// Writes counts the writes so far, without leases and events.
func (l *Ledger) Writes() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.writes
}

// newReader starts a handler at the latest write. What came before reaches it as its initial list.
func (l *Ledger) newReader(name schema.GroupResource, owner string, handler cache.ResourceEventHandler) *reader {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.resourceNamed(name)
	added := &reader{ledger: l, resource: r, owner: owner, handler: handler, position: r.target}
	r.readers = append(r.readers, added)
	return added
}

// Reads says whether owner has a handler on the resource.
func (l *Ledger) Reads(owner string, name schema.GroupResource) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.resourceNamed(name).readers, func(r *reader) bool { return r.owner == owner })
}

func (r *reader) advance(revision uint64) {
	r.ledger.mu.Lock()
	defer r.ledger.mu.Unlock()
	caughtUp := r.position < r.resource.target && revision >= r.resource.target
	r.position = max(r.position, revision)
	if caughtUp {
		r.ledger.adjust(-1)
	} else {
		r.ledger.adjust(0)
	}
}

// retire puts the reader past every write there will ever be.
func (r *reader) retire() { r.advance(^uint64(0)) }

func (r *reader) saw(obj any) {
	object, ok := obj.(metav1.Object)
	if !ok {
		r.ledger.Fail(fmt.Errorf("%s lost its watch and had to list again, so changes went unobserved", r.owner))
		return
	}
	revision, err := strconv.ParseUint(object.GetResourceVersion(), 10, 64)
	if err != nil {
		r.ledger.Fail(fmt.Errorf("reading the revision of %s: %w", object.GetName(), err))
	}
	r.advance(revision)
}

func (r *reader) OnAdd(obj any, initial bool) {
	r.handler.OnAdd(obj, initial)
	r.saw(obj)
}

func (r *reader) OnUpdate(old, obj any) {
	r.handler.OnUpdate(old, obj)
	r.saw(obj)
}

func (r *reader) OnDelete(obj any) {
	r.handler.OnDelete(obj)
	r.saw(obj)
}
