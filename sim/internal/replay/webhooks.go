package replay

import (
	"context"
	"fmt"
	"net/netip"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetsim/fleetsim/sim/internal/apply"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/internal/webhook"
)

// skips is true of an object that would have the API server call an address that the user has not allowed.
func (r *run) skips(object manifest.Object) bool {
	return apply.CallsOut(object) && (!r.Scenario.Cluster.CallWebhooks || !scenario.IsWebhookConfiguration(object))
}

// startWebhooks comes before the cluster, which has to know their addresses.
func (r *run) startWebhooks() error {
	r.webhooks = map[string]*webhook.Server{}
	for _, w := range r.Scenario.Webhooks {
		server, err := webhook.Start(webhook.Config{
			Name: w.Name + event.WebhookSuffix, Policies: w.Policies, Namespace: w.Namespace,
			Delay: w.Delay, Timeout: w.Timeout, FailurePolicy: w.FailurePolicy, NamespaceLabels: r.namespaceLabels,
		})
		if err != nil {
			return fmt.Errorf("starting the webhook %s: %w", w.Name, err)
		}
		r.webhooks[w.Name] = server
	}
	return nil
}

// callableWebhooks is nil for a scenario that has none.
func (r *run) callableWebhooks() func(netip.AddrPort) bool {
	if len(r.webhooks) == 0 && !r.Scenario.Cluster.CallWebhooks {
		return nil
	}
	return func(address netip.AddrPort) bool {
		for _, server := range r.webhooks {
			if server.Address() == address {
				return true
			}
		}
		return r.Scenario.Cluster.CallWebhooks
	}
}

func (r *run) namespaceLabels(ctx context.Context, name string) (map[string]string, error) {
	namespace, err := r.namespaces.Get(name)
	if apierrors.IsNotFound(err) {
		namespace, err = r.cluster.Admin.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	}
	if err != nil {
		return nil, err
	}
	return namespace.Labels, nil
}

// registerWebhooks also announces the user's own, so that one that is never called is in the result.
func (r *run) registerWebhooks(ctx context.Context, problems *source.Problems) error {
	// The service account controller has started this informer already.
	r.namespaces = r.cluster.Informers.Core().V1().Namespaces().Lister()
	for _, w := range r.Scenario.Webhooks {
		r.emit(event.Record{Webhook: &event.Named{Name: w.Name}})
		_, err := r.cluster.Admin.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(ctx, r.webhooks[w.Name].Configuration(), metav1.CreateOptions{})
		if err := blame(problems, subjectAt("the webhook "+w.Name, w.Position), err); err != nil {
			return err
		}
	}
	if r.Scenario.Cluster.CallWebhooks {
		for _, object := range r.Scenario.Applied() {
			for _, hook := range scenario.WebhooksIn(object) {
				r.emit(event.Record{Webhook: &event.Named{Name: hook.Name}})
			}
		}
	}
	return nil
}

// changeWebhook describes what it did, or gives nothing if the webhook was that way already.
func (r *run) changeWebhook(e *scenario.Event) (detail string) {
	health, state := webhook.Down, " is down"
	if e.Kind == scenario.RecoverWebhook {
		health, state = webhook.Healthy, " answers again"
	} else if e.Webhook.Hang {
		health, state = webhook.Hanging, " hangs"
	}
	if !r.webhooks[e.Webhook.Name].SetHealth(health) {
		return ""
	}
	return e.Webhook.Name + state
}
