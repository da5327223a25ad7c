// Package settle knows when the control plane is idle.
//
// A Ledger counts outstanding work: informer handlers that have not yet seen the latest write to
// their resource, items in work queues, and holds taken by callers. Work is only ever caused by
// other work that is still counted, so a count of zero proves that nothing more will happen until
// a timer fires or someone acts from outside.
package settle

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Ledger counts the outstanding work of one cluster.
type Ledger struct {
	// patience is how long the cluster may be busy without doing anything.
	patience time.Duration
	tolerate atomic.Pointer[func(error)]

	mu          sync.Mutex
	outstanding int
	// epoch moves at every change, so that two equal readings bracket a quiet spell.
	epoch     uint64
	writes    int64
	resources map[schema.GroupResource]*resource
	accounts  map[string]*Account
	probes    []Probe
	// writeLimit, if set, gives the most writes that one busy spell can need.
	writeLimit func() int64
	// quiet is closed, if anyone asked for it, at the next change that leaves nothing outstanding.
	quiet   chan struct{}
	failure error
	failed  chan struct{}
}

// Probe reports on a component that keeps its own books: what it is busy with, or "".
// The component calls Poke when the answer may have become "".
type Probe func() string

// New returns an empty ledger. Wait gives up once the cluster has stalled for patience.
func New(patience time.Duration) *Ledger {
	return &Ledger{
		patience:  patience,
		resources: map[schema.GroupResource]*resource{},
		accounts:  map[string]*Account{},
		failed:    make(chan struct{}),
	}
}

// AddProbe makes Wait consult the probe too.
func (l *Ledger) AddProbe(probe Probe) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.probes = append(l.probes, probe)
}

// LimitWrites has Wait give up on a cluster that writes more than limit without once being idle.
// Call it before anything waits.
func (l *Ledger) LimitWrites(limit func() int64) { l.writeLimit = limit }

// Poke has waiters look again.
func (l *Ledger) Poke() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.adjust(0)
}

// Fail ends every wait with the first error that it is given.
func (l *Ledger) Fail(err error) {
	if report := l.tolerate.Load(); report != nil {
		(*report)(err)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure == nil {
		l.failure = err
		close(l.failed)
	}
}

// adjust needs l.mu.
func (l *Ledger) adjust(delta int) {
	l.outstanding += delta
	l.epoch++
	if l.outstanding == 0 && l.quiet != nil {
		close(l.quiet)
		l.quiet = nil
	}
}

// Wait returns once the cluster is idle.
func (l *Ledger) Wait(ctx context.Context) error { return l.WaitUntil(ctx, nil) }

// WaitUntil returns once the cluster is idle and awaited, if there is one, returns "".
// Only a busy cluster can stall: awaited may take as long as it likes.
func (l *Ledger) WaitUntil(ctx context.Context, awaited Probe) error {
	watchdog := time.NewTicker(l.patience)
	defer watchdog.Stop()
	lastEpoch, writesWhenIdle := l.look().epoch, l.Writes()
	for {
		before := l.look()
		if before.failure != nil {
			return before.failure
		}
		busy := before.outstanding > 0 || slices.ContainsFunc(before.probes, func(p Probe) bool { return p() != "" })
		if !busy {
			writesWhenIdle = l.Writes()
		}
		if !busy && (awaited == nil || awaited() == "") {
			if l.look().epoch == before.epoch {
				return nil
			}
			continue
		}
		select {
		case <-before.quiet:
		case <-l.failed:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-watchdog.C:
			epoch := l.look().epoch
			if busy && epoch == lastEpoch && l.tolerate.Load() == nil {
				return fmt.Errorf("the cluster did not settle: nothing moved for %s; still busy: %s", l.patience, l.Busy())
			}
			if writes := l.Writes() - writesWhenIdle; l.writeLimit != nil && writes > l.writeLimit() {
				return fmt.Errorf("the cluster did not settle: it made %d writes without a pause; still busy: %s", writes, l.Busy())
			}
			lastEpoch = epoch
		}
	}
}

type reading struct {
	epoch       uint64
	outstanding int
	probes      []Probe
	quiet       <-chan struct{}
	failure     error
}

func (l *Ledger) look() reading {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.quiet == nil {
		l.quiet = make(chan struct{})
	}
	return reading{l.epoch, l.outstanding, l.probes, l.quiet, l.failure}
}

// Busy lists what is outstanding, for error messages.
func (l *Ledger) Busy() string {
	var busy []string
	for _, probe := range l.look().probes {
		if doing := probe(); doing != "" {
			busy = append(busy, doing)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, account := range l.accounts {
		if account.open > 0 {
			busy = append(busy, fmt.Sprintf("%s (%d outstanding)", name, account.open))
		}
	}
	for name, r := range l.resources {
		for _, reader := range r.readers {
			if reader.position < r.target {
				busy = append(busy, fmt.Sprintf("%s has read %s up to revision %d of %d", reader.owner, name, reader.position, r.target))
			}
		}
	}
	slices.Sort(busy)
	return strings.Join(busy, "; ")
}

// Tolerate hands later failures to report, and no wait ends for them or for a stall any more.
// It suits a cluster that outside clients use, since they can cause both.
func (l *Ledger) Tolerate(report func(error)) { l.tolerate.Store(&report) }
