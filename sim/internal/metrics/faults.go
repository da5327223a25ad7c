package metrics

import (
	"slices"
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/result"
)

type faultLog struct {
	faults   []*fault
	byNumber map[int]*fault
	// outages are those in force, by name, and down lists those on each card, earliest first.
	outages map[string][]*outage
	down    map[string][]*outage
}

type fault struct {
	at           time.Duration
	kind, detail string
	evicted      []*Pod
	// cards is how many cards are charged to this fault now, and lostSeconds what they lost until since.
	cards       int
	since       time.Duration
	lostSeconds float64
}

type outage struct {
	fault *fault
	cards []string
}

func newFaultLog() faultLog {
	return faultLog{byNumber: map[int]*fault{}, outages: map[string][]*outage{}, down: map[string][]*outage{}}
}

// numbered tolerates an eviction that is logged ahead of its action.
func (l *faultLog) numbered(n int) *fault {
	if l.byNumber[n] == nil {
		l.byNumber[n] = &fault{}
	}
	return l.byNumber[n]
}

func (l *faultLog) evict(n int, p *Pod) {
	f := l.numbered(n)
	f.evicted = append(f.evicted, p)
}

func (l *faultLog) act(now time.Duration, a *event.Action) {
	for _, name := range a.Restored {
		for _, o := range l.outages[name] {
			l.restore(now, o)
		}
		delete(l.outages, name)
	}
	if a.Fault == 0 {
		return
	}
	f := l.numbered(a.Fault)
	if f.kind == "" {
		f.at, f.kind, f.detail = now, a.Kind, a.Detail
		l.faults = append(l.faults, f)
	}
	for _, begun := range a.Outages {
		o := &outage{f, slices.Compact(slices.Sorted(slices.Values(begun.Cards)))}
		l.outages[begun.Name] = append(l.outages[begun.Name], o)
		for _, card := range o.cards {
			if len(l.down[card]) == 0 {
				f.charge(now, +1)
			}
			l.down[card] = append(l.down[card], o)
		}
	}
}

func (l *faultLog) restore(now time.Duration, o *outage) {
	for _, card := range o.cards {
		l.down[card][0].fault.charge(now, -1)
		rest := slices.DeleteFunc(l.down[card], func(other *outage) bool { return other == o })
		if len(rest) == 0 {
			delete(l.down, card)
			continue
		}
		rest[0].fault.charge(now, +1)
		l.down[card] = rest
	}
}

func (f *fault) charge(now time.Duration, cards int) {
	f.lostSeconds, f.since = f.lostBy(now), now
	f.cards += cards
}

func (f *fault) lostBy(now time.Duration) float64 {
	return f.lostSeconds + float64(f.cards)*(now-f.since).Seconds()
}

// recovery follows a replacement that was itself evicted before it could start.
func (f *fault) recovery() *float64 {
	recovered := f.at
	for _, p := range f.evicted {
		next := p.replacement
		for next != nil && next.Started == Never {
			next = next.replacement
		}
		if next == nil {
			return nil
		}
		recovered = max(recovered, next.Started)
	}
	return new((recovered - f.at).Seconds())
}

func (l *faultLog) summary(now time.Duration) (faults []result.Fault, lostHours float64) {
	faults = make([]result.Fault, len(l.faults))
	var lostSeconds float64
	for i, f := range l.faults {
		lostSeconds += f.lostBy(now)
		faults[i] = result.Fault{
			AtSeconds: f.at.Seconds(), Kind: f.kind, Detail: f.detail,
			PodsEvicted: len(f.evicted), RecoverySeconds: f.recovery(), GPUHoursLost: f.lostBy(now) / 3600,
		}
	}
	return faults, lostSeconds / 3600
}
