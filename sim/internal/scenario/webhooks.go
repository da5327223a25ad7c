package scenario

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// Webhook is a built-in webhook, which does the work of library policies.
type Webhook struct {
	source.Position
	Name     string
	Policies []string
	// Namespace is empty for all of them.
	Namespace      string
	Delay, Timeout time.Duration
	FailurePolicy  registrationv1.FailurePolicyType
}

// WebhookChange names the webhook of a failWebhook or recoverWebhook event.
type WebhookChange struct {
	Name string
	// Hang leaves calls unanswered until their timeout, where otherwise they fail at once.
	Hang bool
}

// The actions on webhooks.
const (
	FailWebhook    EventKind = "failWebhook"
	RecoverWebhook EventKind = "recoverWebhook"
)

// Upstream's default and limit for timeoutSeconds.
const defaultWebhookTimeout, maxWebhookTimeout = 10 * time.Second, 30 * time.Second

func (p *parser) webhooks(list *source.Value) {
	const what = "a webhook"
	taken := map[string]source.Position{}
	for _, v := range p.List(list) {
		if !p.Mapping(v, what, keysIn[webhookForm]()...) {
			continue
		}
		w := Webhook{
			Position: v.Position, Name: p.name(p.Require(v, what, "name", "rival"), 63, taken),
			Policies:  p.libraryNames(p.Require(v, what, "library", "security-defaults")),
			Namespace: p.onlyNamespace(v.Get("namespace")), Timeout: defaultWebhookTimeout,
			FailurePolicy: source.Choice(&p.Reader, v.Get("failurePolicy"), registrationv1.Fail, failurePolicies...),
		}
		if w.Delay, _ = p.Duration(v.Get("delay")); w.Delay > 0 {
			p.needRealClock(v.Get("delay").Position, "a webhook's delay")
		}
		if timeout, ok := p.Duration(v.Get("timeout")); ok {
			if w.Timeout = timeout; timeout < time.Second || timeout > maxWebhookTimeout || timeout%time.Second != 0 {
				p.Add(v.Get("timeout").Position, "Kubernetes takes a webhook's timeout in whole seconds from 1 to 30", "write one such as 1s or 10s")
			}
		}
		p.s.Webhooks = append(p.s.Webhooks, w)
	}
}

func (p *parser) needRealClock(at source.Position, what string) {
	if p.s.Clock == VirtualClock {
		p.Add(at, what+" is a matter of wall time, which the virtual clock does not measure", "remove it, or use clock: real")
	}
}

func (p *parser) webhookChange(v *source.Value) *WebhookChange {
	keys := keysIn[webhookNameForm]()
	if v.Key == string(FailWebhook) {
		keys = keysIn[outageForm]()
	}
	if !p.Mapping(v, v.Key, keys...) {
		return nil
	}
	name := p.Require(v, v.Key, "name", "NAME")
	change := &WebhookChange{Name: p.String(name), Hang: source.Choice(&p.Reader, v.Get("as"), "down", outages...) == "hang"}
	if change.Hang {
		p.needRealClock(v.Get("as").Position, "a webhook that hangs")
	}
	var known []string
	for _, w := range p.s.Webhooks {
		known = append(known, w.Name)
	}
	if name != nil && !slices.Contains(known, change.Name) {
		fix := "add it under webhooks; one from the manifests is yours to stop"
		if len(known) > 0 {
			fix = source.Suggest(change.Name, known)
		}
		p.Add(name.Position, "there is no webhook named "+source.Quote(change.Name), fix)
	}
	return change
}

// IsWebhookConfiguration is true of both the mutating and the validating kind.
func IsWebhookConfiguration(object manifest.Object) bool {
	return object.GroupVersionKind().Group == registrationv1.GroupName && strings.HasSuffix(object.Kind, "WebhookConfiguration")
}

// WebhooksIn gives the names and addresses in a webhook configuration of either kind, and nothing for other objects.
func WebhooksIn(object manifest.Object) []registrationv1.ValidatingWebhook {
	var configuration registrationv1.ValidatingWebhookConfiguration
	if !IsWebhookConfiguration(object) || json.Unmarshal(object.JSON, &configuration) != nil {
		return nil
	}
	return configuration.Webhooks
}

// checkOwnWebhooks refuses the webhooks that the user has asked to be called, and that cannot be.
func (p *parser) checkOwnWebhooks() {
	if !p.s.Cluster.CallWebhooks {
		return
	}
	const fix = "run the webhook on this machine, and give clientConfig a url such as https://127.0.0.1:8443/mutate and its caBundle"
	for _, object := range p.s.Applied() {
		for i, hook := range WebhooksIn(object) {
			field := fmt.Sprintf("webhooks[%d].clientConfig.", i)
			if hook.ClientConfig.Service != nil {
				p.Add(object.LineOf(field+"service"), "the webhook "+source.Quote(hook.Name)+" is behind a Service, and no container runs here", fix)
			} else if address := hook.ClientConfig.URL; address != nil && !onLoopback(*address) {
				p.Add(object.LineOf(field+"url"), source.Quote(*address)+" is not on loopback, and a run calls nothing else", fix)
			}
		}
	}
}

func onLoopback(address string) bool {
	parsed, err := url.Parse(address)
	if err != nil {
		return false
	}
	ip, err := netip.ParseAddr(parsed.Hostname())
	return err == nil && ip.IsLoopback() || strings.EqualFold(parsed.Hostname(), "localhost")
}
