package policy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/policy/generic"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/fleetsim/fleetsim/apiserver/internal/timing"
)

// laps times the mutating policies of one dispatch. A policy's lap runs from its match conditions to the next
// policy's, and so covers the conversion, defaulting and comparison that follow its patches.
type laps struct {
	admission.ReinvocationContext
	record  *timing.Record
	running timing.Policy
	started time.Time
}

type lapsKey struct{}

func (l *laps) start(policy string) {
	l.stop()
	l.running, l.started = timing.Policy{Name: policy, Evaluations: 1}, time.Now()
}

func (l *laps) stop() {
	if l.running.Name != "" {
		l.running.Duration = time.Since(l.started)
		l.record.AddPolicy(l.running)
	}
}

// SetShouldReinvoke is how k8s.io/apiserver/pkg/admission/plugin/policy/mutating/dispatcher.go says that the
// running policy changed the object. Listening to it saves a second deep comparison inside the timed chain.
func (l *laps) SetShouldReinvoke() {
	l.running.Mutated = true
	l.ReinvocationContext.SetShouldReinvoke()
}

type lappedRequest struct {
	admission.Attributes
	laps *laps
}

func (r lappedRequest) GetReinvocationContext() admission.ReinvocationContext { return r.laps }

// lapMatcher starts a policy's lap. Without conditions it matches everything.
type lapMatcher struct {
	policy     string
	conditions matchconditions.Matcher
}

func (m lapMatcher) Match(ctx context.Context, request *admission.VersionedAttributes, params runtime.Object, authz authorizer.Authorizer) matchconditions.MatchResult {
	l, timed := ctx.Value(lapsKey{}).(*laps)
	if timed {
		l.start(m.policy)
	}
	result := matchconditions.MatchResult{Matches: true}
	if m.conditions != nil {
		result = m.conditions.Match(ctx, request, params, authz)
	}
	if timed {
		l.running.Matched = result.Matches
	}
	return result
}

type mutatingDispatcher struct {
	generic.Dispatcher[mutating.PolicyHook]
}

func (d mutatingDispatcher) Dispatch(ctx context.Context, request admission.Attributes, o admission.ObjectInterfaces, hooks []mutating.PolicyHook) error {
	record := timing.From(ctx)
	if record == nil {
		return d.Dispatcher.Dispatch(ctx, request, o, hooks)
	}
	l := &laps{ReinvocationContext: request.GetReinvocationContext(), record: record}
	err := d.Dispatcher.Dispatch(context.WithValue(ctx, lapsKey{}, l), lappedRequest{request, l}, o, hooks)
	l.stop()
	if err == nil {
		return nil
	}
	blamed := false
	for _, hook := range hooks {
		if name := hook.Policy.Name; hasCause(err, "policy '"+name+"' ") || hasCause(err, fmt.Sprintf("policy %q ", name)) {
			record.AddPolicy(timing.Policy{Name: name, Denied: true})
			blamed = true
		}
	}
	// A patch that fails with a status of its own ends the dispatch at once, and names no policy.
	if !blamed && l.running.Name != "" {
		record.AddPolicy(timing.Policy{Name: l.running.Name, Denied: true})
	}
	return err
}

type timedValidator struct {
	validating.Validator
	policy string
}

func (v timedValidator) Validate(ctx context.Context, resource schema.GroupVersionResource, request *admission.VersionedAttributes,
	params runtime.Object, namespace *corev1.Namespace, budget int64, authz authorizer.Authorizer,
) validating.ValidateResult {
	started := time.Now()
	result := v.Validator.Validate(ctx, resource, request, params, namespace, budget, authz)
	if record := timing.From(ctx); record != nil {
		matched := len(result.Decisions)+len(result.AuditAnnotations) > 0
		record.AddPolicy(timing.Policy{Name: v.policy, Validating: true, Duration: time.Since(started), Evaluations: 1, Matched: matched})
	}
	return result
}

type validatingDispatcher struct {
	generic.Dispatcher[validating.PolicyHook]
}

func (d validatingDispatcher) Dispatch(ctx context.Context, request admission.Attributes, o admission.ObjectInterfaces, hooks []validating.PolicyHook) error {
	err := d.Dispatcher.Dispatch(ctx, request, o, hooks)
	if record := timing.From(ctx); record != nil && err != nil {
		for _, hook := range hooks {
			if name := hook.Policy.Name; hasCause(err, "ValidatingAdmissionPolicy '"+name+"' ") {
				record.AddPolicy(timing.Policy{Name: name, Validating: true, Denied: true})
			}
		}
	}
	return err
}

// hasCause reports whether one of the denial's causes starts with prefix. Upstream names the policy nowhere else.
func hasCause(denial error, prefix string) bool {
	var status *apierrors.StatusError
	if !errors.As(denial, &status) || status.ErrStatus.Details == nil {
		return false
	}
	return slices.ContainsFunc(status.ErrStatus.Details.Causes, func(cause metav1.StatusCause) bool {
		return strings.HasPrefix(cause.Message, prefix)
	})
}
