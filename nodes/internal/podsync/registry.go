package podsync

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// longestDownload keeps a time that no run reaches from overflowing.
const longestDownload = 250 * 365 * 24 * time.Hour

// registry shares bandwidth among the downloads of all nodes.
type registry struct {
	downloads []*download // in the order in which they began
	// stale says that the rates must be worked out again before time moves.
	stale bool
	next  *task
}

// download is one image on its way to one node.
type download struct {
	machine *machine
	pulls   []*pull
	// left is the bytes to go at since, rate is in bytes a second, and end is zero while the rate is.
	left, rate float64
	since, end time.Time
}

func (e *Engine) download(m *machine, p *pull, bytes int64) *download {
	d := &download{machine: m, pulls: []*pull{p}, left: float64(bytes), since: e.now}
	e.registry.downloads, e.registry.stale = append(e.registry.downloads, d), true
	return d
}

func (e *Engine) abandonDownloads(m *machine) {
	e.registry.downloads = slices.DeleteFunc(e.registry.downloads, func(d *download) bool { return d.machine == m })
	e.registry.stale = true
}

// linkShare is the most that the download's node can give it.
func (d *download) linkShare() float64 {
	if d.machine.failed {
		return 0
	}
	return float64(d.machine.settings.BytesPerSecond) / float64(len(d.machine.puller.downloads))
}

// shareBandwidth is max-min fair: what a slow link cannot use of the registry goes to the others.
func (e *Engine) shareBandwidth() {
	g := &e.registry
	g.stale = false
	g.next.cancel()
	spare, slowestFirst := math.Inf(1), g.downloads
	if limit := e.config.Registry.BytesPerSecond; limit > 0 {
		spare, slowestFirst = float64(limit), slices.Clone(g.downloads)
		slices.SortStableFunc(slowestFirst, func(a, b *download) int { return cmp.Compare(a.linkShare(), b.linkShare()) })
	}
	var first time.Time
	for i, d := range slowestFirst {
		d.setRate(e.now, min(d.linkShare(), spare/float64(len(slowestFirst)-i)))
		spare -= d.rate
		if !d.end.IsZero() && (first.IsZero() || d.end.Before(first)) {
			first = d.end
		}
	}
	if !first.IsZero() {
		g.next = e.agenda.add(first, true, e.finishDownloads)
	}
}

func (d *download) setRate(now time.Time, rate float64) {
	if rate == d.rate {
		return
	}
	// The conversion keeps a compiler from fusing the operations, which some machines round differently.
	d.left = max(0, d.left-float64(d.rate*now.Sub(d.since).Seconds()))
	d.rate, d.since, d.end = rate, now, time.Time{}
	if rate > 0 {
		// Whole microseconds, so that rounding does not part downloads that end together.
		micros := min(math.Round(d.left/rate*1e6), float64(longestDownload/time.Microsecond))
		d.end = now.Add(time.Duration(micros) * time.Microsecond)
	}
}

func (e *Engine) finishDownloads() {
	var done []*download
	e.registry.downloads = slices.DeleteFunc(e.registry.downloads, func(d *download) bool {
		ended := !d.end.IsZero() && !d.end.After(e.now)
		if ended {
			done = append(done, d)
		}
		return ended
	})
	e.registry.stale = true
	for _, d := range done {
		e.downloaded(d)
	}
}
