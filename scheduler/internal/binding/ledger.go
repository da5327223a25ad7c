// Package binding follows upstream's binding cycles, which run in goroutines that it keeps no
// account of (runBindingCycle in pkg/scheduler/schedule_one.go).
package binding

import (
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"
)

// Ledger knows which pods are being bound, and which of those only wait for someone else.
type Ledger struct {
	onIdle func()

	mu     sync.Mutex
	cycles map[types.UID]*cycle
	// working counts the cycles that are not idle.
	working int
	// atPermit holds the cycles that are idle because they wait for the rest of their gang.
	atPermit map[*cycle]fwk.WaitingPod
	// batch, if set, takes the cycles that begin.
	batch *batch
}

type cycle struct {
	batch *batch
	// idle cycles wait at Permit, or for a device's binding conditions.
	idle bool
	// rejected is set once the wait at Permit is sure to end.
	rejected bool
	hasSlot  bool
}

// batch holds cycles back before their first write.
type batch struct {
	released chan struct{}
	// slots limits how many of them write at once. It is set before released is closed.
	slots chan struct{}
}

// NewLedger returns a ledger that calls onIdle whenever its last working cycle ends or begins to wait.
func NewLedger(onIdle func()) *Ledger {
	return &Ledger{onIdle: onIdle, cycles: map[types.UID]*cycle{}, atPermit: map[*cycle]fwk.WaitingPod{}}
}

// Busy describes the working cycles, or is "" if there are none.
func (l *Ledger) Busy() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.working == 0 {
		return ""
	}
	return fmt.Sprintf("the scheduler is binding %d pods", l.working)
}

// Has reports whether the pod is in a binding cycle.
func (l *Ledger) Has(pod types.UID) bool { return l.find(pod) != nil }

// Hold keeps the cycles that begin from now on from writing anything, until Release.
func (l *Ledger) Hold() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.batch = &batch{released: make(chan struct{})}
}

// Release lets the held cycles go on, so many at a time.
func (l *Ledger) Release(atOnce int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.batch != nil {
		l.batch.slots = make(chan struct{}, atOnce)
		close(l.batch.released)
		l.batch = nil
	}
}

// Interrupt is called before a pod's wait is ended from outside, so that it counts as working
// before its goroutine wakes.
func (l *Ledger) Interrupt(pod types.UID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.cycles[pod]; c != nil {
		c.rejected = true
		l.resume(c)
	}
}

func (l *Ledger) find(pod types.UID) *cycle {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.cycles[pod]
}

func (l *Ledger) begin(pod types.UID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cycles[pod] = &cycle{batch: l.batch}
	l.working++
}

// end takes the cycle as well as the pod, because a requeued pod may already be in its next one.
func (l *Ledger) end(pod types.UID, c *cycle) {
	l.change(func() {
		if l.cycles[pod] == c {
			delete(l.cycles, pod)
		}
		l.rest(c)
	})
}

func (l *Ledger) change(edit func()) {
	l.mu.Lock()
	edit()
	idle := l.working == 0
	l.mu.Unlock()
	if idle {
		l.onIdle()
	}
}

// rest needs l.mu.
func (l *Ledger) rest(c *cycle) {
	if !c.idle {
		c.idle = true
		l.working--
	}
	if c.hasSlot {
		c.hasSlot = false
		<-c.batch.slots
	}
}

// resume needs l.mu.
func (l *Ledger) resume(c *cycle) {
	delete(l.atPermit, c)
	if c.idle {
		c.idle = false
		l.working++
	}
}

// resumeAllowed finds the pods that a Permit plugin has just let through.
func (l *Ledger) resumeAllowed() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c, waiting := range l.atPermit {
		if len(waiting.GetPendingPlugins()) == 0 {
			l.resume(c)
		}
	}
}
