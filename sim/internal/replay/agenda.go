package replay

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/timeline"
)

// agenda is what is left of a timeline. What comes `after` a workload gets its time on release.
type agenda struct {
	tracks []*cursor
	// events have their time, and are sorted by it.
	events []timeline.Event
	// held are the events that wait for a workload.
	held []timeline.Event
}

// cursor is a place in a workload's arrivals.
type cursor struct {
	track  *timeline.Track
	next   int
	origin time.Duration
	held   bool
	// awaited is set until those that come after this workload have been told that it is all out.
	awaited bool
}

// arrival is one pod of a workload, and when it is due.
type arrival struct {
	track *timeline.Track
	index int
	at    time.Duration
}

func newAgenda(t *timeline.Timeline, origin time.Duration) *agenda {
	a := &agenda{}
	awaited := map[string]bool{}
	for _, e := range t.Events {
		awaited[e.After] = true
		if e.After != "" {
			a.held = append(a.held, e)
		} else {
			e.At += origin
			a.events = append(a.events, e)
		}
	}
	for _, track := range t.Tracks {
		awaited[track.After] = true
	}
	for i := range t.Tracks {
		track := &t.Tracks[i]
		a.tracks = append(a.tracks, &cursor{track: track, origin: origin, held: track.After != "", awaited: awaited[track.Workload.Name]})
	}
	return a
}

// next is the time of the earliest thing that has one.
func (a *agenda) next() (at time.Duration, ok bool) {
	if len(a.events) > 0 {
		at, ok = a.events[0].At, true
	}
	for _, c := range a.tracks {
		if !c.held && c.next < len(c.track.Arrivals) {
			if due := c.origin + c.track.Arrivals[c.next].Offset; !ok || due < at {
				at, ok = due, true
			}
		}
	}
	return at, ok
}

// takeEvents removes the events that are due, and tells the expectations from the actions.
func (a *agenda) takeEvents(now time.Duration) (actions, checks []timeline.Event) {
	due := sort.Search(len(a.events), func(i int) bool { return a.events[i].At > now })
	for _, e := range a.events[:due] {
		if e.Action.Kind == scenario.Expect {
			checks = append(checks, e)
		} else {
			actions = append(actions, e)
		}
	}
	a.events = a.events[due:]
	return actions, checks
}

// takeArrivals removes the pods that are due, in file order.
func (a *agenda) takeArrivals(now time.Duration) (due []arrival) {
	for _, c := range a.tracks {
		for ; !c.held && c.next < len(c.track.Arrivals); c.next++ {
			at := c.origin + c.track.Arrivals[c.next].Offset
			if at > now {
				break
			}
			due = append(due, arrival{c.track, c.next, at})
		}
	}
	return due
}

// takeFinished names, once each, the workloads that something comes after and whose pods are all out.
func (a *agenda) takeFinished() (names []string) {
	for _, c := range a.tracks {
		if c.awaited && !c.held && c.next == len(c.track.Arrivals) {
			c.awaited = false
			names = append(names, c.track.Workload.Name)
		}
	}
	return names
}

// release starts whatever comes after these workloads.
func (a *agenda) release(workloads []string, now time.Duration) {
	for _, c := range a.tracks {
		if c.held && slices.Contains(workloads, c.track.After) {
			c.held, c.origin = false, now
		}
	}
	a.held = slices.DeleteFunc(a.held, func(e timeline.Event) bool {
		released := slices.Contains(workloads, e.After)
		if released {
			e.At += now
			a.events = append(a.events, e)
		}
		return released
	})
	slices.SortStableFunc(a.events, func(x, y timeline.Event) int { return cmp.Compare(x.At, y.At) })
}
