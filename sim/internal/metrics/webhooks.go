package metrics

import (
	"fmt"
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/result"
)

type webhookLog struct {
	counts  result.Webhook
	samples []time.Duration
}

func (l *admissionLog) webhook(name string) *webhookLog {
	if l.webhooks[name] == nil {
		l.webhooks[name] = &webhookLog{}
	}
	return l.webhooks[name]
}

func (l *admissionLog) addWebhook(t event.WebhookTiming) {
	w := l.webhook(t.Name)
	w.counts.Count++
	w.counts.Mutated += one(t.Mutated)
	w.counts.Denied += one(t.Denied)
	w.counts.Failed += one(t.Failed)
	w.counts.Ignored += one(t.Ignored)
	if t.Duration > 0 {
		l.sample(&w.samples, t.Duration)
	}
}

func one(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

func (l *admissionLog) webhookSummary() map[string]result.Webhook {
	webhooks := map[string]result.Webhook{}
	for name, w := range l.webhooks {
		webhook := w.counts
		webhook.Latency = rank(w.samples, 0).latency()
		webhooks[name] = webhook
	}
	return webhooks
}

// findings tells of what no count of pods shows.
func (l *admissionLog) findings() (found []result.Finding) {
	for name, w := range l.webhooks {
		if w.counts.Count == 0 {
			found = append(found, result.Finding{Kind: "uncalledWebhook", Message: fmt.Sprintf(
				"webhook %q was called for no pod create; if it is meant for pods, check its namespace, rules and selectors", name)})
		}
		if w.counts.Ignored > 0 {
			found = append(found, result.Finding{Kind: "ignoredWebhook", Message: fmt.Sprintf(
				"webhook %q gave no answer for %d of %d pod creates, which went on without it under failurePolicy: Ignore", name, w.counts.Ignored, w.counts.Count)})
		}
	}
	return found
}
