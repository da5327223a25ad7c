package clock

import (
	"sync/atomic"
	"time"
)

// Real is the wall clock.
type Real struct {
	origin  atomic.Pointer[time.Time]
	pending atomic.Int64
	drained func()
}

// NewReal returns a wall clock that calls drained whenever its last timer has gone.
func NewReal(drained func()) *Real { return &Real{drained: drained} }

func (*Real) Now() time.Time { return time.Now() }

func (r *Real) Start() {
	now := time.Now()
	r.origin.Store(&now)
}

func (r *Real) Elapsed() time.Duration {
	if origin := r.origin.Load(); origin != nil {
		return time.Since(*origin)
	}
	return 0
}

// AfterFunc counts the timer as pending until f has returned, so that f's work is never unseen.
func (r *Real) AfterFunc(d time.Duration, f func()) (stop func()) {
	r.pending.Add(1)
	timer := time.AfterFunc(d, func() {
		f()
		r.forget()
	})
	return func() {
		if timer.Stop() {
			r.forget()
		}
	}
}

func (r *Real) forget() {
	if r.pending.Add(-1) == 0 {
		r.drained()
	}
}

func (r *Real) Pending() int { return int(r.pending.Load()) }
