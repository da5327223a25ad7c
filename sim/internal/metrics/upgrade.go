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
	tokens       result.Tokens
	tokenSamples []time.Duration
	keys         map[string]bool
}

func newUpgradeLog() upgradeLog {
	return upgradeLog{volumeClaims: map[string]result.VolumeClaim{}, keys: map[string]bool{}}
}

func (l *upgradeLog) add(at time.Duration, r event.Record) {
	switch {
	case r.Token != nil:
		l.tokens.Count++
		l.tokens.Failed += one(r.Token.Failed)
		if l.tokenSamples = append(l.tokenSamples, r.Token.Duration); !r.Token.Failed {
			l.keys[r.Token.Key] = true
		}
	case r.TokenReview != nil:
		l.tokens.Verified += one(r.TokenReview.Verified)
		l.tokens.Refused += one(!r.TokenReview.Verified)
		l.tokens.VerifiedAcrossRotation += one(r.TokenReview.Verified && r.TokenReview.OldKey)
	case r.VolumeClaim != nil && r.VolumeClaim.Gone:
		delete(l.volumeClaims, r.VolumeClaim.Name)
	case r.VolumeClaim != nil:
		l.volumeClaims[r.VolumeClaim.Name] = result.VolumeClaim{Unused: r.VolumeClaim.Unused, SinceSeconds: at.Seconds()}
	}
}

func (l *upgradeLog) fill(r *result.Result) {
	r.VolumeClaims = maps.Clone(l.volumeClaims)
	r.Tokens = l.tokens
	r.Tokens.Keys, r.Tokens.Latency = len(l.keys), rank(l.tokenSamples, 0).latency()
}
