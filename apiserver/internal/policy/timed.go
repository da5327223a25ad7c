package policy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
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
	record  *timing.Record
	running timing.Policy
	started time.Time
	// Each patch puts a new object in request, so before stays as the running policy found it.
	request *admission.VersionedAttributes
	before  runtime.Object
}

type lapsKey struct{}

func (l *laps) start(policy string, request *admission.VersionedAttributes) {
	l.stop()
	l.request, l.before = request, request.VersionedObject
	l.running, l.started = timing.Policy{Name: policy, Evaluations: 1}, time.Now()
}

func (l *laps) stop() {
	if l.running.Name == "" {
		return
	}
	stopped := time.Now()
	l.running.Duration = stopped.Sub(l.started)
	l.running.Mutated = podChanged(l.before, l.request.VersionedObject)
	l.record.AddPolicy(l.running)
	l.record.Discount(mutating.PluginName, time.Since(stopped))
}

// podChanged ignores managedFields, whose timestamps lose their nanoseconds in any patch, even an empty one.
func podChanged(before, after runtime.Object) bool {
	old, oldIsPod := before.(*corev1.Pod)
	patched, patchedIsPod := after.(*corev1.Pod)
	if before == after || !oldIsPod || !patchedIsPod {
		return before != after
	}
	oldMeta, patchedMeta := old.ObjectMeta, patched.ObjectMeta
	oldMeta.ManagedFields, patchedMeta.ManagedFields = nil, nil
	return !equality.Semantic.DeepEqual(&oldMeta, &patchedMeta) || !equality.Semantic.DeepEqual(&old.Spec, &patched.Spec)
}

// lapMatcher starts a policy's lap. Without conditions it matches everything.
type lapMatcher struct {
	policy     string
	conditions matchconditions.Matcher
}

func (m lapMatcher) Match(ctx context.Context, request *admission.VersionedAttributes, params runtime.Object, authz authorizer.Authorizer) matchconditions.MatchResult {
	l, timed := ctx.Value(lapsKey{}).(*laps)
	if timed {
		l.start(m.policy, request)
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
	l := &laps{record: record}
	err := d.Dispatcher.Dispatch(context.WithValue(ctx, lapsKey{}, l), request, o, hooks)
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
