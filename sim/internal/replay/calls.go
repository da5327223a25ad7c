package replay

import (
	"context"
	"sync"
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/scenario"
)

// startCalls starts the requests of a scenario that are not for pods.
func (p *realPlayer) startCalls() {
	if p.Scenario.Tokens != nil {
		p.keepOpen(p.requestTokens)
	}
	if p.Scenario.Reads != nil {
		p.keepOpen(p.sendReads)
	}
}

// pace makes each call when it is due, whether or not the earlier ones are done, and returns once all are.
func (p *realPlayer) pace(calls scenario.Calls, call func(i int, due time.Time)) error {
	var open sync.WaitGroup
	defer open.Wait()
	began, turns := time.Now(), make(chan struct{}, maxOpenRequests)
	for i := range calls.Count {
		due := began.Add(time.Duration(i) * calls.Gap)
		select {
		case <-time.After(time.Until(due)):
		case <-p.ctx.Done():
			return context.Cause(p.ctx)
		}
		turns <- struct{}{}
		open.Go(func() {
			defer func() { <-turns }()
			defer p.meter.request()()
			call(i, due)
		})
	}
	return nil
}
