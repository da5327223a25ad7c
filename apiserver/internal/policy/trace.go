package policy

import (
	"context"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/policy/generic"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating/patch"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

// Step is one evaluation of one policy. The fields are described on apiserver.PolicyStep.
type Step struct {
	Policy               string
	Validating, Repeated bool
	Matched              bool
	Before, After        runtime.Object
	Errors, Violations   []string
}

// Trace sets the order of the mutating policies for one request, and records what every policy does to it.
type Trace struct {
	// Order is described on apiserver.Server.TracePolicies.
	Order []string

	// mu guards against a handler that outlives its response.
	mu    sync.Mutex
	steps []Step
}

type traceKey struct{}

// WithTrace returns the context of a request that is to be traced.
func WithTrace(ctx context.Context, trace *Trace) context.Context {
	return context.WithValue(ctx, traceKey{}, trace)
}

// Steps returns the evaluations so far.
func (t *Trace) Steps() []Step {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.steps)
}

func (t *Trace) add(step Step) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.steps = append(t.steps, step)
}

// arrange puts the hooks that Order does not name first, by name.
func (t *Trace) arrange(hooks []mutating.PolicyHook) []mutating.PolicyHook {
	arranged := slices.DeleteFunc(slices.Clone(hooks), func(hook mutating.PolicyHook) bool { return slices.Contains(t.Order, hook.Policy.Name) })
	slices.SortFunc(arranged, func(a, b mutating.PolicyHook) int { return strings.Compare(a.Policy.Name, b.Policy.Name) })
	for _, name := range t.Order {
		if i := slices.IndexFunc(hooks, func(hook mutating.PolicyHook) bool { return hook.Policy.Name == name }); i >= 0 {
			arranged = append(arranged, hooks[i])
		}
	}
	return arranged
}

// pass follows one dispatch. A step ends where the next begins, so its result includes the defaulting after a patch.
type pass struct {
	trace   *Trace
	running Step
	request *admission.VersionedAttributes
}

func (p *pass) endStep() {
	if p.request == nil {
		return
	}
	// The server goes on to change the object in place.
	if p.running.After = p.running.Before; p.running.Matched && p.request.VersionedObject != nil {
		p.running.After = p.request.VersionedObject.DeepCopyObject()
	}
	p.trace.add(p.running)
}

type tracedMatcher struct {
	matchconditions.Matcher
	pass *pass
	step Step
}

func (m tracedMatcher) Match(ctx context.Context, request *admission.VersionedAttributes, params runtime.Object, authz authorizer.Authorizer) matchconditions.MatchResult {
	m.pass.endStep()
	step := m.step
	result := m.Matcher.Match(ctx, request, params, authz)
	if step.Matched = result.Matches; step.Matched && request.VersionedObject != nil {
		step.Before = request.VersionedObject.DeepCopyObject()
	}
	if result.Error != nil {
		step.Errors = []string{result.Error.Error()}
	}
	m.pass.running, m.pass.request = step, request
	return result
}

type tracedPatcher struct {
	patch.Patcher
	pass *pass
}

func (p tracedPatcher) Patch(ctx context.Context, request patch.Request, budget int64) (runtime.Object, error) {
	patched, err := p.Patcher.Patch(ctx, request, budget)
	if err != nil {
		p.pass.running.Errors = append(p.pass.running.Errors, err.Error())
	}
	return patched, err
}

type tracedMutating struct {
	generic.Dispatcher[mutating.PolicyHook]
}

func (d tracedMutating) Dispatch(ctx context.Context, request admission.Attributes, o admission.ObjectInterfaces, hooks []mutating.PolicyHook) error {
	trace, traced := ctx.Value(traceKey{}).(*Trace)
	if !traced {
		return d.Dispatcher.Dispatch(ctx, request, o, hooks)
	}
	p := &pass{trace: trace}
	defer p.endStep()
	hooks = trace.arrange(hooks)
	for i := range hooks {
		name, evaluator := hooks[i].Policy.Name, &hooks[i].Evaluator
		if evaluator.Matcher == nil { // It did not compile.
			continue
		}
		evaluator.Matcher = tracedMatcher{evaluator.Matcher, p, Step{Policy: name, Repeated: i > 0 && hooks[i-1].Policy.Name == name}}
		evaluator.Mutators = slices.Clone(evaluator.Mutators)
		for j, patcher := range evaluator.Mutators {
			evaluator.Mutators[j] = tracedPatcher{patcher, p}
		}
	}
	return d.Dispatcher.Dispatch(ctx, request, o, hooks)
}

type tracedValidator struct {
	validating.Validator
	trace  *Trace
	policy string
}

func (v tracedValidator) Validate(ctx context.Context, resource schema.GroupVersionResource, request *admission.VersionedAttributes,
	params runtime.Object, namespace *corev1.Namespace, budget int64, authz authorizer.Authorizer,
) validating.ValidateResult {
	result := v.Validator.Validate(ctx, resource, request, params, namespace, budget, authz)
	step := Step{Policy: v.policy, Validating: true, Matched: len(result.Decisions)+len(result.AuditAnnotations) > 0}
	for _, decision := range result.Decisions {
		if decision.Evaluation == validating.EvalError {
			step.Errors = append(step.Errors, decision.Message)
		} else if decision.Action == validating.ActionDeny {
			step.Violations = append(step.Violations, decision.Message)
		}
	}
	v.trace.add(step)
	return result
}

type tracedValidating struct {
	generic.Dispatcher[validating.PolicyHook]
}

func (d tracedValidating) Dispatch(ctx context.Context, request admission.Attributes, o admission.ObjectInterfaces, hooks []validating.PolicyHook) error {
	if trace, traced := ctx.Value(traceKey{}).(*Trace); traced {
		hooks = slices.SortedFunc(slices.Values(hooks), func(a, b validating.PolicyHook) int { return strings.Compare(a.Policy.Name, b.Policy.Name) })
		for i, hook := range hooks {
			hooks[i].Evaluator = tracedValidator{hook.Evaluator, trace, hook.Policy.Name}
		}
	}
	return d.Dispatcher.Dispatch(ctx, request, o, hooks)
}
