package metrics

import (
	"maps"
	"net/http"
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
	reads        []event.Read
}

func newUpgradeLog() upgradeLog {
	return upgradeLog{volumeClaims: map[string]result.VolumeClaim{}, keys: map[string]bool{}}
}

func (l *upgradeLog) add(at time.Duration, r event.Record) {
	switch {
	case r.Read != nil:
		l.reads = append(l.reads, *r.Read)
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
	byServer := map[string][]event.Read{}
	for _, read := range l.reads {
		byServer[read.Server] = append(byServer[read.Server], read)
	}
	r.Reads = result.Reads{Answers: answers(l.reads), Servers: map[string]result.Answers{}}
	for server, reads := range byServer {
		r.Reads.Servers[server] = answers(reads)
	}
}

func answers(reads []event.Read) result.Answers {
	a, samples := result.Answers{Count: len(reads)}, make([]time.Duration, len(reads))
	for i, read := range reads {
		samples[i] = read.Duration
		a.NotFound += one(read.Status == http.StatusNotFound)
		a.Failed += one(read.Status != http.StatusNotFound && read.Status != http.StatusOK)
	}
	a.Latency = rank(samples, 0).latency()
	return a
}
