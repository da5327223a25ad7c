package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fleetsim/fleetsim/sim/internal/clock"
	"github.com/fleetsim/fleetsim/sim/internal/cluster"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/timeline"
)

// virtualPlayer acts, lets the cluster settle, and jumps to the next thing that is due.
type virtualPlayer struct {
	*run
	clock     *clock.Virtual
	agenda    *agenda
	reactions []cluster.Reaction
	// oneByOne is set where the order of creates decides which are admitted.
	oneByOne bool
	// rounds counts the times that the cluster has settled at this instant.
	rounds int
	// peakAlive is the most pods that were pending or running in any of them.
	peakAlive int
	succeeded int
}

func (r *run) playVirtual(ctx context.Context, virtual *clock.Virtual) error {
	p := &virtualPlayer{
		run: r, clock: virtual, agenda: newAgenda(r.timeline, 0),
		reactions: append(slices.Clone(r.cluster.Reactions()), r.fleet.ContinueDrains, r.followUpEvictions, r.collectFinished),
		oneByOne:  needsOf(r.Scenario, false).Uses("", "ResourceQuota"),
	}
	if err := r.applyPodMakers(ctx); err != nil {
		return err
	}
	if err := p.schedule(ctx); err != nil {
		return err
	}
	until := r.Scenario.Until
	for now, more := time.Duration(0), true; more && (until == nil || now <= *until); now, more = p.next() {
		if err := p.playInstant(ctx, now); err != nil {
			return err
		}
	}
	if until != nil {
		r.noteUnplayed(p.agenda)
		virtual.Advance(*until)
		// The kubelets catch up on their endless retries, which set no timers.
		p.rounds = 0
		return p.settle(ctx)
	}
	return nil
}

func (p *virtualPlayer) next() (time.Duration, bool) {
	at, ok := p.agenda.next()
	if timer, timed := p.clock.Next(); timed && (!ok || timer < at) {
		at, ok = timer, true
	}
	return at, ok && at <= 2*scenario.MaxTime
}

// playInstant ends pods, then acts, then submits pods, then schedules. Doing so can bring more
// about at the same instant, so expectations are judged only when nothing is left of it.
func (p *virtualPlayer) playInstant(ctx context.Context, now time.Duration) error {
	p.rounds, p.peakAlive = 0, 0
	var checks []timeline.Event
	for due, more := now, true; more && due == now; due, more = p.next() {
		p.cluster.Observer.Step()
		p.clock.Advance(now)
		if err := p.settle(ctx); err != nil {
			return err
		}
		actions, moreChecks := p.agenda.takeEvents(now)
		checks = append(checks, moreChecks...)
		for _, action := range actions {
			p.rounds = 0
			if err := p.act(ctx, action); err != nil {
				return err
			}
			if err := p.settle(ctx); err != nil {
				return err
			}
		}
		if err := p.submit(ctx, p.agenda.takeArrivals(now)); err != nil {
			return err
		}
		if err := p.schedule(ctx); err != nil {
			return err
		}
		// An empty workload is finished as soon as it is released.
		for finished := p.agenda.takeFinished(); len(finished) > 0; finished = p.agenda.takeFinished() {
			p.agenda.release(finished, now)
		}
	}
	for _, check := range checks {
		if err := p.check(ctx, check); err != nil {
			return err
		}
	}
	return nil
}

// submit may send pods side by side, since announce has fixed their order in the queue.
func (p *virtualPlayer) submit(ctx context.Context, arrivals []arrival) error {
	group, sending := errgroup.WithContext(ctx)
	if group.SetLimit(burstClients); p.oneByOne && len(arrivals) > 0 {
		group.SetLimit(1)
		if err := p.cluster.AwaitQuotas(ctx); err != nil {
			return err
		}
	}
	for _, a := range arrivals {
		if sending.Err() != nil {
			break
		}
		pod, err := p.announce(sending, a)
		if err != nil {
			return errors.Join(group.Wait(), err)
		}
		group.Go(func() error { return p.create(sending, pod) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// looping is true far past the rounds that any backlog or drain needs. It stops such a loop as a
// pod being replaced, bound and evicted again, which makes rounds but no more pods that last.
func (p *virtualPlayer) looping() bool {
	const roundsPerPod, slack = 20, 500
	// A pod that succeeds is progress, even if it took no time.
	if succeeded := p.cluster.Observer.Succeeded(); succeeded > p.succeeded {
		p.rounds, p.succeeded = 0, succeeded
	}
	p.rounds++
	p.peakAlive = max(p.peakAlive, p.cluster.Observer.Alive())
	return p.rounds > slack+roundsPerPod*p.peakAlive
}

// settle returns when only the scheduler or the passing of time can change anything.
func (p *virtualPlayer) settle(ctx context.Context) error {
	for acted := true; acted; {
		if p.looping() {
			return fmt.Errorf("the cluster did not settle: at %s it went on changing for %d rounds with no time passing; the last pod submitted was %s",
				p.clock.Elapsed(), p.rounds, p.cluster.Observer.Latest())
		}
		err := cmp.Or(p.cluster.Ledger.Wait(ctx), ctx.Err())
		acted = false
		for i := 0; err == nil && !acted && i < len(p.reactions); i++ {
			acted, err = p.reactions[i](ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// schedule returns when only the passing of time can change anything.
func (p *virtualPlayer) schedule(ctx context.Context) error {
	for {
		if err := p.settle(ctx); err != nil || !p.cluster.Scheduler.Runnable() {
			return err
		}
		p.cluster.Observer.Step()
		for mustSettle := false; !mustSettle && ctx.Err() == nil; {
			mustSettle = p.cluster.Scheduler.Step(ctx)
		}
	}
}
