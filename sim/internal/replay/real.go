package replay

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/cluster"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/settle"
	"github.com/fleetsim/fleetsim/sim/internal/timeline"
)

// catchUpLimit bounds a wait for the real clock's cluster to settle, since under load it may never.
const catchUpLimit = 5 * time.Second

// maxOpenRequests bounds the memory of a paced load that the server cannot keep up with.
// A pod that waits for a turn is still timed from when it was due.
const maxOpenRequests = 1_000

// realPlayer hands out arrivals and events when they are due, whatever the cluster is doing.
type realPlayer struct {
	*run
	ctx    context.Context
	agenda *agenda
	meter  *saturationMeter
	// submitting counts the pods that are due and have not been answered.
	submitting *settle.Account
	// Each chain does one thing at a time, in order.
	bursts, paced, events chain
	clients, openAll      chan struct{}
	// unfinished counts the dispatcher itself and the events that it has handed out.
	unfinished atomic.Int64
	tasks      sync.WaitGroup
	// limit is the timer of `until`, or nil.
	limit *time.Timer
}

func (r *run) playReal(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	p := &realPlayer{
		run: r, ctx: ctx, meter: startSaturationMeter(ctx), submitting: r.cluster.Ledger.Account("submitting pods"),
		clients: make(chan struct{}, burstClients), openAll: make(chan struct{}, maxOpenRequests),
	}
	if until := r.Scenario.Until; until != nil && !r.Serve {
		p.limit = time.AfterFunc(*until, func() { stop(errCapped) })
		defer p.limit.Stop()
	}
	r.followUps.Store(p)
	err := p.play()
	err = cmp.Or(context.Cause(ctx), err)
	stop(nil)
	r.followUps.Store(nil)
	p.tasks.Wait()
	if errors.Is(err, errCapped) && p.agenda != nil {
		r.noteUnplayed(p.agenda)
	}
	if message := p.meter.verdict(); message != "" {
		r.cluster.Observer.Find("saturated", message)
	}
	return err
}

func (p *realPlayer) play() error {
	if p.Serve {
		return p.serve()
	}
	if err := p.applyPodMakers(p.ctx); err != nil {
		return err
	}
	if err := p.cluster.Ledger.Wait(p.ctx); err != nil {
		return err
	}
	// The timeline starts once the manifests' pods have settled, and `until` counts from there too.
	if p.limit != nil {
		p.limit.Reset(*p.Scenario.Until)
	}
	p.agenda = newAgenda(p.timeline, p.cluster.Clock.Elapsed())
	p.keepOpen(p.dispatch)
	p.startCalls()
	return p.cluster.Ledger.WaitUntil(p.ctx, p.awaited)
}

// awaited says what can still happen in a cluster that is idle now.
func (p *realPlayer) awaited() string {
	// On this clock the models only set timers, for what the real controllers are yet to do.
	for _, react := range slices.Concat(p.cluster.Reactions(), []cluster.Reaction{p.collectFinished}) {
		if _, err := react(p.ctx); err != nil {
			p.fail(err)
		}
	}
	switch {
	case p.unfinished.Load() > 0:
		return "the timeline"
	case p.cluster.Clock.Pending() > 0:
		return "a timer"
	case p.staged.Any():
		return "KWOK's stages"
	}
	return p.cluster.Awaited()
}

func (p *realPlayer) fail(err error) {
	if err != nil && p.ctx.Err() == nil {
		p.cluster.Ledger.Fail(err)
	}
}

// keepOpen runs a task that the run must not end before, though the cluster may settle during it.
func (p *realPlayer) keepOpen(task func() error) {
	p.unfinished.Add(1)
	p.tasks.Go(func() {
		p.fail(task())
		p.unfinished.Add(-1)
		p.cluster.Ledger.Poke()
	})
}

func (p *realPlayer) dispatch() error {
	released, releasing := make(chan []string), 0
	for {
		now := p.cluster.Clock.Elapsed()
		actions, checks := p.agenda.takeEvents(now)
		for _, action := range actions {
			p.keepOpen(p.events.then(func() error { return p.act(p.ctx, action) }))
		}
		p.submit(p.agenda.takeArrivals(now))
		for _, check := range checks {
			p.keepOpen(p.events.then(func() error { return p.checkSettled(check) }))
		}
		if finished := p.agenda.takeFinished(); len(finished) > 0 {
			releasing++
			p.keepOpen(func() error { return p.sendWhenSettled(finished, released) })
		}
		var due <-chan time.Time
		if next, more := p.agenda.next(); more {
			due = time.After(next - p.cluster.Clock.Elapsed())
		} else if releasing == 0 {
			return nil
		}
		select {
		case <-due:
		case finished := <-released:
			releasing--
			p.agenda.release(finished, p.cluster.Clock.Elapsed())
		case <-p.ctx.Done():
			return nil
		}
	}
}

func (p *realPlayer) sendWhenSettled(workloads []string, released chan<- []string) error {
	if err := p.cluster.Ledger.Wait(p.ctx); err != nil {
		return err
	}
	select {
	case released <- workloads:
	case <-p.ctx.Done():
	}
	return nil
}

func (p *realPlayer) checkSettled(check timeline.Event) error {
	if err := p.catchUp(p.ctx); err != nil {
		return err
	}
	return p.check(p.ctx, check)
}

// submit sends each paced pod at once, without waiting for earlier answers. The others queue for
// one of burstClients, and count as submitted only when their turn comes.
func (p *realPlayer) submit(arrivals []arrival) {
	var paced, burst []arrival
	for _, a := range arrivals {
		if a.track.Paced {
			paced = append(paced, a)
		} else {
			burst = append(burst, a)
		}
	}
	if len(burst) > 0 {
		p.busyWith(p.bursts.then(func() error { return p.send(burst, p.clients) }))
	}
	if len(paced) > 0 {
		p.busyWith(p.paced.then(func() error { return p.send(paced, p.openAll) }))
	}
}

// busyWith runs a task that the cluster does not count as settled before.
func (p *realPlayer) busyWith(task func() error) {
	p.submitting.Added()
	p.tasks.Go(func() {
		p.fail(task())
		p.submitting.Done()
	})
}

func (p *realPlayer) send(arrivals []arrival, turns chan struct{}) error {
	for _, a := range arrivals {
		if turns <- struct{}{}; p.ctx.Err() != nil {
			<-turns
			return context.Cause(p.ctx)
		}
		if !a.track.Paced {
			a.at = p.cluster.Clock.Elapsed()
		}
		pod, err := p.announce(p.ctx, a)
		if err != nil {
			<-turns
			return err
		}
		p.busyWith(func() error {
			defer func() { <-turns }()
			defer p.meter.request()()
			// A request that has been announced is seen through, so that its pod has an outcome.
			err := p.create(context.WithoutCancel(p.ctx), pod)
			p.cluster.Observer.Emit(event.Record{Request: &event.Request{Duration: p.cluster.Clock.Elapsed() - a.at}})
			return err
		})
	}
	return nil
}

// followUpSoon has evictions and drains followed up on the real clock, where nothing settles first.
func (r *run) followUpSoon() {
	p := r.followUps.Load()
	if p == nil {
		return
	}
	p.submitting.Added()
	go func() {
		defer p.submitting.Done()
		_, err := r.followUpEvictions(p.ctx)
		p.fail(err)
	}()
	p.unfinished.Add(1)
	go func() {
		r.acting.Lock()
		_, err := r.fleet.ContinueDrains(p.ctx)
		r.acting.Unlock()
		p.fail(err)
		p.unfinished.Add(-1)
		r.cluster.Ledger.Poke()
	}()
}

// catchUp lets the cluster take in a change: wholly on the virtual clock, and within catchUpLimit
// on the real one.
func (r *run) catchUp(ctx context.Context) error {
	if r.virtual() {
		return r.cluster.Ledger.Wait(ctx)
	}
	bounded, cancel := context.WithTimeout(ctx, catchUpLimit)
	defer cancel()
	if err := r.cluster.Ledger.Wait(bounded); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return ctx.Err()
}

// chain orders tasks that run on goroutines of their own.
type chain struct{ last <-chan struct{} }

// then returns a task that runs after the one given before it.
func (c *chain) then(task func() error) func() error {
	previous, done := c.last, make(chan struct{})
	c.last = done
	return func() error {
		defer close(done)
		if previous != nil {
			<-previous
		}
		return task()
	}
}
