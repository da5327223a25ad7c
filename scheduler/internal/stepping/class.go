package stepping

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetsim/fleetsim/scheduler/internal/change"
)

// bindingAttempts is how often a pod's binding may fail before it waits for a change from outside.
const bindingAttempts = 3

// unit is what one scheduling cycle decides on: a pod, or the members of a pod group, in order.
type unit struct {
	members []*entry
	shape   shape
	class   *class
	first   rank
	index   int
}

func (u *unit) rank() rank     { return u.first }
func (u *unit) position() *int { return &u.index }

// class holds the units of one shape. When its first unit fails it sleeps, and the others are not tried.
type class struct {
	key   string
	units orderedHeap[*unit]
	index int
	// needs is the least change that wakes it.
	needs change.Kind
	// nodes, if not nil, are the only ones that have gained room since all nodes rejected it.
	nodes sets.Set[string]
}

func (c *class) rank() rank     { return c.units[0].first }
func (c *class) position() *int { return &c.index }

func (q *podQueue) runnable() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.ready.Len() > 0 || len(q.stale) > 0 || q.gains.kind != change.Nothing && len(q.asleep) > 0
}

func (q *podQueue) hasReady() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.ready.Len() > 0
}

// absorb acts on all that has happened since the last batch began. The cluster must have settled.
func (q *podQueue) absorb(ctx context.Context) {
	q.mu.Lock()
	defer q.mu.Unlock()
	gained := q.gains
	q.gains = gains{}
	// Dissolving first keeps map order from deciding which sleeping classes empty, and so start afresh.
	for _, e := range q.stale.UnsortedList() {
		for _, member := range q.withGroup(e) {
			q.dissolve(member.unit)
		}
	}
	for e := range q.stale {
		q.regroup(ctx, e)
	}
	// Ranging over a map that has once been large stays slow.
	q.stale = sets.New[*entry]()
	if gained.kind != change.Nothing {
		for _, c := range q.classes {
			q.credit(c, gained)
		}
	}
}

// credit needs q.mu, as do all the methods below.
func (q *podQueue) credit(c *class, gained gains) {
	if gained.everywhere {
		c.nodes = nil
	} else if c.nodes != nil {
		maps.Copy(c.nodes, gained.nodes)
	}
	if gained.kind >= c.needs {
		q.wake(c)
	}
}

func (q *podQueue) wake(c *class) {
	if q.asleep.Has(c) {
		q.asleep.Delete(c)
		q.ready.add(c)
	}
}

func (q *podQueue) sleep(c *class, needs change.Kind, nodes sets.Set[string]) {
	c.needs, c.nodes = needs, nodes
	if !q.asleep.Has(c) {
		q.ready.remove(c)
		q.asleep.Insert(c)
	}
}

// regroup puts a stale entry, with the rest of its pod group, in the class where it now belongs.
func (q *podQueue) regroup(ctx context.Context, e *entry) {
	members := q.withGroup(e)
	q.stale.Delete(members...)
	members = slices.DeleteFunc(members, func(e *entry) bool { return e.binding || !q.shaper.admits(ctx, e.pod) })
	if len(members) == 0 {
		return
	}
	c := q.enlist(q.inOrder(members))
	switch {
	case slices.ContainsFunc(members, func(e *entry) bool { return e.failedBindings >= bindingAttempts }):
		// Undoing a binding frees room, which must not count as a reason to try it again.
		q.sleep(c, change.External, nil)
	case c.units[0].shape.shares:
		// The claim that it shares may be what has changed.
		c.nodes = nil
		q.wake(c)
	}
}

func (q *podQueue) withGroup(e *entry) []*entry {
	if group, member := groupOf(e.pod); member {
		return q.byGroup[group].UnsortedList()
	}
	return []*entry{e}
}

func (q *podQueue) enlist(members []*entry) *class {
	u := &unit{members: members, shape: q.shaper.ofUnit(members), first: identify(q.identify, members[0].pod)}
	for _, member := range members {
		member.unit = u
	}
	c, known := q.classes[u.shape.key]
	if !known {
		c = &class{key: u.shape.key}
		q.classes[c.key] = c
	}
	u.class = c
	c.units.add(u)
	if !known {
		q.ready.add(c)
	} else if !q.asleep.Has(c) {
		q.ready.fix(c)
	}
	return c
}

// dissolve takes a unit out of its class, and leaves its members stale.
func (q *podQueue) dissolve(u *unit) {
	if u == nil || u.class == nil {
		return
	}
	for _, member := range u.members {
		member.unit = nil
		if q.entries[member.pod.UID] == member {
			q.stale.Insert(member)
		}
	}
	c := u.class
	u.class = nil
	ready := !q.asleep.Has(c)
	if ready {
		q.ready.remove(c)
	}
	c.units.remove(u)
	if len(c.units) == 0 {
		delete(q.classes, c.key)
		q.asleep.Delete(c)
	} else if ready {
		q.ready.add(c)
	}
}
