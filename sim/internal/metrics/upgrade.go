package metrics

import (
	"maps"
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/result"
)

// upgradeLog holds the figures of a rehearsed upgrade.
type upgradeLog struct {
	volumeClaims map[string]result.VolumeClaim
}

func newUpgradeLog() upgradeLog {
	return upgradeLog{volumeClaims: map[string]result.VolumeClaim{}}
}

func (l *upgradeLog) add(at time.Duration, r event.Record) {
	switch {
	case r.VolumeClaim != nil && r.VolumeClaim.Gone:
		delete(l.volumeClaims, r.VolumeClaim.Name)
	case r.VolumeClaim != nil:
		l.volumeClaims[r.VolumeClaim.Name] = result.VolumeClaim{Unused: r.VolumeClaim.Unused, SinceSeconds: at.Seconds()}
	}
}

func (l *upgradeLog) fill(r *result.Result) {
	r.VolumeClaims = maps.Clone(l.volumeClaims)
}
