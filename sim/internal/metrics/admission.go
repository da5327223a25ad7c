package metrics

import (
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/result"
)

// admissionLog keeps raw samples, since a histogram cannot give exact percentiles.
type admissionLog struct {
	timed       bool
	creates     int
	chain       []time.Duration
	plugins     map[string]*pluginLog
	policies    map[string]*policyLog
	webhooks    map[string]*webhookLog
	evaluations int64
}

type pluginLog struct {
	count   int
	samples []time.Duration
}

type policyLog struct {
	counts  result.Policy
	samples []time.Duration
}

// newAdmissionLog keeps no samples unless timed: the virtual clock reports no latencies.
func newAdmissionLog(timed bool) admissionLog {
	return admissionLog{timed: timed, plugins: map[string]*pluginLog{}, policies: map[string]*policyLog{}, webhooks: map[string]*webhookLog{}}
}

func (l *admissionLog) policy(name string) *policyLog {
	if l.policies[name] == nil {
		l.policies[name] = &policyLog{}
	}
	return l.policies[name]
}

func (l *admissionLog) sample(samples *[]time.Duration, d time.Duration) {
	if l.timed {
		*samples = append(*samples, d)
	}
}

func (l *admissionLog) add(a *event.Admission) {
	l.creates++
	l.sample(&l.chain, a.Chain)
	for _, t := range a.Plugins {
		if l.plugins[t.Name] == nil {
			l.plugins[t.Name] = &pluginLog{}
		}
		p := l.plugins[t.Name]
		p.count++
		l.sample(&p.samples, t.Duration)
	}
	for _, t := range a.Webhooks {
		l.addWebhook(t)
	}
	for _, t := range a.Policies {
		l.evaluations += int64(t.Evaluations)
		p := l.policy(t.Name)
		p.counts.Count++
		if t.Matched {
			p.counts.Matched++
		}
		if t.Mutated {
			p.counts.Mutated++
		}
		if t.Denied {
			p.counts.Denied++
		}
		if t.Duration > 0 {
			l.sample(&p.samples, t.Duration)
		}
	}
}

func (l *admissionLog) summary() result.Admission {
	s := result.Admission{
		Count: new(l.creates), Latency: rank(l.chain, 0).latency(),
		Policies: map[string]result.Policy{}, Plugins: map[string]result.Plugin{}, Webhooks: l.webhookSummary(),
	}
	for name, p := range l.plugins {
		s.Plugins[name] = result.Plugin{Count: p.count, Latency: rank(p.samples, 0).latency()}
	}
	for name, p := range l.policies {
		policy := p.counts
		policy.Latency = rank(p.samples, 0).latency()
		s.Policies[name] = policy
	}
	return s
}
