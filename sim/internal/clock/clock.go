// Package clock gives a run its time: the wall's, or a virtual one that moves only when told.
package clock

import "time"

// Clock is the time of a scenario.
type Clock interface {
	Now() time.Time
	// Elapsed is the time since Start, and zero before it.
	Elapsed() time.Duration
	Start()
	// AfterFunc calls f after d, unless stop is called first.
	AfterFunc(d time.Duration, f func()) (stop func())
	// Pending counts the timers that have neither fired nor been stopped.
	Pending() int
}
