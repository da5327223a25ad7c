package timing

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/mutating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/validating"
	"k8s.io/apiserver/pkg/apis/audit"
)

// Webhook is one webhook's share of a sample. The fields are described on apiserver.WebhookTiming.
type Webhook struct {
	Name                             string
	Duration                         time.Duration
	Mutated, Denied, Failed, Ignored bool
}

// TimeWebhooks is an admission.DecoratorFunc. The dispatchers under k8s.io/apiserver/pkg/admission/plugin/webhook
// have no hook for each call, so it listens to their tracing spans, audit annotations and errors.
func TimeWebhooks(plugin admission.Interface, name string) admission.Interface {
	switch name {
	case mutating.PluginName:
		return mutatingWebhooks{plugin.(admission.MutationInterface)}
	case validating.PluginName:
		return validatingWebhooks{plugin.(admission.ValidationInterface)}
	}
	return plugin
}

type mutatingWebhooks struct{ admission.MutationInterface }

func (m mutatingWebhooks) Admit(ctx context.Context, request admission.Attributes, o admission.ObjectInterfaces) error {
	return listen(ctx, request, o, m.MutationInterface.Admit)
}

type validatingWebhooks struct{ admission.ValidationInterface }

func (v validatingWebhooks) Validate(ctx context.Context, request admission.Attributes, o admission.ObjectInterfaces) error {
	return listen(ctx, request, o, v.ValidationInterface.Validate)
}

var blamedWebhook = regexp.MustCompile(`failed calling webhook "([^"]+)"|admission webhook "([^"]+)"`)

func listen(ctx context.Context, request admission.Attributes, o admission.ObjectInterfaces,
	dispatch func(context.Context, admission.Attributes, admission.ObjectInterfaces) error,
) error {
	r := From(ctx)
	if r == nil {
		return dispatch(ctx, request, o)
	}
	err := dispatch(trace.ContextWithSpan(ctx, dispatchSpan{record: r}), annotated{request, r}, o)
	if err == nil {
		return nil
	}
	if match := blamedWebhook.FindStringSubmatch(err.Error()); match != nil {
		r.changeWebhook(match[1]+match[2], func(w *Webhook) { w.Denied, w.Failed = match[2] != "", match[1] != "" })
	}
	return err
}

func (r *Record) changeWebhook(name string, change func(*Webhook)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.sample.Webhooks, func(w Webhook) bool { return w.Name == name })
	if i < 0 {
		i, r.sample.Webhooks = len(r.sample.Webhooks), append(r.sample.Webhooks, Webhook{Name: name})
	}
	change(&r.sample.Webhooks[i])
}

type annotated struct {
	admission.Attributes
	record *Record
}

func (a annotated) AddAnnotation(key, value string) error {
	return a.AddAnnotationWithLevel(key, value, audit.LevelMetadata)
}

func (a annotated) AddAnnotationWithLevel(key, value string, level audit.Level) error {
	switch {
	case strings.HasPrefix(key, mutating.MutationAuditAnnotationFailedOpenKeyPrefix), strings.HasPrefix(key, validating.ValidatingAuditAnnotationFailedOpenKeyPrefix):
		a.record.changeWebhook(value, func(w *Webhook) { w.Ignored = true })
	case strings.HasPrefix(key, mutating.MutationAuditAnnotationPrefix):
		var call mutating.MutationAuditAnnotation
		if json.Unmarshal([]byte(value), &call) == nil && call.Mutated {
			a.record.changeWebhook(call.Webhook, func(w *Webhook) { w.Mutated = true })
		}
	}
	return a.Attributes.AddAnnotationWithLevel(key, value, level)
}

// dispatchSpan is the parent of the span that upstream opens for each call.
type dispatchSpan struct {
	noop.Span
	record *Record
}

func (s dispatchSpan) TracerProvider() trace.TracerProvider { return callTracer{record: s.record} }

type callTracer struct {
	noop.TracerProvider
	record *Record
}

func (t callTracer) Tracer(string, ...trace.TracerOption) trace.Tracer {
	return callStarter{record: t.record}
}

type callStarter struct {
	noop.Tracer
	record *Record
}

func (t callStarter) Start(ctx context.Context, _ string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	config := trace.NewSpanStartConfig(options...)
	for _, attribute := range config.Attributes() {
		if attribute.Key == "webhook" {
			span := callSpan{record: t.record, webhook: attribute.Value.AsString(), began: time.Now()}
			return trace.ContextWithSpan(ctx, noop.Span{}), span
		}
	}
	return ctx, noop.Span{}
}

type callSpan struct {
	noop.Span
	record  *Record
	webhook string
	began   time.Time
}

func (s callSpan) End(...trace.SpanEndOption) {
	elapsed := time.Since(s.began)
	s.record.changeWebhook(s.webhook, func(w *Webhook) { w.Duration += elapsed })
}
