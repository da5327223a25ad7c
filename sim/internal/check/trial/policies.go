package trial

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/cel/openapi/resolver"
	"k8s.io/client-go/kubernetes/scheme"
	generatedopenapi "k8s.io/kubernetes/pkg/generated/openapi"
	"k8s.io/utils/ptr"

	"github.com/fleetsim/fleetsim/apiserver"
	"github.com/fleetsim/fleetsim/sim/internal/check/advice"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/verdict"
)

const admissionGroup = admissionv1.GroupName

// policy is an admission policy that the server has stored.
type policy struct {
	*entry
	validating, ignoresFailures bool
	bindings                    []binding
}

type binding struct {
	*entry
	hasParams, denies bool
}

func (p *policy) bound() bool { return len(p.bindings) > 0 }

func (p *policy) denies() bool {
	return slices.ContainsFunc(p.bindings, func(b binding) bool { return b.denies })
}

func isPolicy(e *entry) bool {
	return e.groupKind().Group == admissionGroup && strings.HasSuffix(e.Kind, "AdmissionPolicy")
}

func isBinding(e *entry) bool {
	return e.groupKind().Group == admissionGroup && strings.HasSuffix(e.Kind, "AdmissionPolicyBinding")
}

func (t *trial) policy(name string, validating bool) *policy {
	for _, p := range slices.Backward(t.policies) {
		if p.Name == name && p.validating == validating {
			return p
		}
	}
	return nil
}

// enact puts the valid policies and bindings in force.
func (t *trial) enact(ctx context.Context) error {
	entries := t.selected(func(e *entry) bool { return e.served && (isPolicy(e) || isBinding(e)) })
	if err := each(ctx, entries, t.tryOwn); err != nil {
		return err
	}
	var bindings []*entry
	for _, e := range entries {
		if isPolicy(e) && e.Name == "" {
			e.add("metadata", verdict.Warning, verdict.RulePolicyUnbound, "no binding can name a policy whose name is generated", "give it a name")
			continue
		}
		if slices.ContainsFunc(e.Findings, isError) {
			continue
		}
		if stored, err := t.persist(ctx, e); err != nil {
			return err
		} else if !stored {
			continue
		}
		ignores := func(onFailure *admissionv1.FailurePolicyType) bool {
			return ptr.Deref(onFailure, admissionv1.Fail) == admissionv1.Ignore
		}
		switch typed := e.Typed().(type) {
		case *admissionv1.MutatingAdmissionPolicy:
			t.policies = append(t.policies, &policy{entry: e, ignoresFailures: ignores(typed.Spec.FailurePolicy)})
		case *admissionv1.ValidatingAdmissionPolicy:
			t.policies = append(t.policies, &policy{entry: e, validating: true, ignoresFailures: ignores(typed.Spec.FailurePolicy)})
			t.checkTypes(e, typed)
		default:
			bindings = append(bindings, e)
		}
	}
	for _, e := range bindings {
		t.bind(e)
	}
	for _, p := range t.policies {
		t.checkWiring(p)
	}
	return t.server.AwaitAdmission(ctx)
}

// policyNamed returns the name of the policy that a binding is for.
func policyNamed(e *entry) string {
	var b struct{ Spec struct{ PolicyName string } }
	if !isBinding(e) || json.Unmarshal(e.JSON, &b) != nil {
		return ""
	}
	return b.Spec.PolicyName
}

func (t *trial) bind(e *entry) {
	b, name, validating := binding{entry: e}, policyNamed(e), false
	switch typed := e.Typed().(type) {
	case *admissionv1.MutatingAdmissionPolicyBinding:
		b.hasParams = typed.Spec.ParamRef != nil
	case *admissionv1.ValidatingAdmissionPolicyBinding:
		validating, b.hasParams, b.denies = true, typed.Spec.ParamRef != nil, slices.Contains(typed.Spec.ValidationActions, admissionv1.Deny)
	}
	if p := t.policy(name, validating); p != nil {
		p.bindings = append(p.bindings, b)
		return
	}
	var names []string
	for _, other := range t.selected(func(other *entry) bool { return other.Kind+"Binding" == e.Kind }) {
		names = append(names, other.Name)
	}
	// A policy that was refused has its own error.
	if slices.Contains(names, name) {
		return
	}
	fix := "add the policy to the files to check"
	if closest := source.Closest(name, names); closest != "" {
		fix = "did you mean " + closest + "?"
	}
	e.add("spec.policyName", verdict.Warning, verdict.RulePolicyUnbound, fmt.Sprintf("the input has no policy %q, without which this binding does nothing", name), fix)
}

func (t *trial) checkWiring(p *policy) {
	if t.policy(p.Name, p.validating) != p { // A later one replaced it.
		return
	}
	if !slices.ContainsFunc(t.entries, func(e *entry) bool { return e.Kind == p.Kind+"Binding" && policyNamed(e) == p.Name }) {
		p.add("", verdict.Warning, verdict.RulePolicyUnbound, "the input has no binding for this policy, without which it never matches anything",
			fmt.Sprintf("add a %sBinding with policyName: %s", p.Kind, p.Name))
	}
	kind := paramKind(p.entry)
	if kind.Empty() {
		return
	}
	if _, served := t.resources[kind]; !served {
		p.add("spec.paramKind", verdict.Warning, verdict.RulePolicyParams,
			fmt.Sprintf("nothing in the input defines the paramKind %s %s; until something does, the policy fails on every request that its rules select", kind.GroupVersion(), kind.Kind),
			"add its CustomResourceDefinition to the files to check, or remove paramKind if no expression reads params")
	}
	for _, b := range p.bindings {
		if !b.hasParams {
			b.add("spec", verdict.Warning, verdict.RulePolicyParams, "its policy has a paramKind, but this binding has no paramRef, so params is null",
				"add paramRef: {name: NAME, parameterNotFoundAction: Deny}")
		}
	}
}

var definitions = sync.OnceValue(func() resolver.SchemaResolver {
	return resolver.NewDefinitionsSchemaResolver(generatedopenapi.GetOpenAPIDefinitions, scheme.Scheme)
})

// checkTypes finds what kube-controller-manager would write to the policy's status.typeChecking.
func (t *trial) checkTypes(e *entry, typed *admissionv1.ValidatingAdmissionPolicy) {
	mapper := meta.NewDefaultRESTMapper(nil)
	for kind, r := range t.resources {
		mapper.AddSpecific(kind, r.GroupVersionResource, r.GroupVersionResource, meta.RESTScopeNamespace)
	}
	for _, warning := range (&validating.TypeChecker{SchemaResolver: definitions(), RestMapper: mapper}).Check(typed) {
		e.add(warning.FieldRef, verdict.Warning, verdict.RulePolicyType, warning.FieldRef+" does not fit its kind: "+advice.CompileErrors(warning.Warning),
			"correct the field's name or type, or narrow the policy's resourceRules")
	}
}

// examinePolicies judges the policies by what they did.
func (t *trial) examinePolicies(ctx context.Context) error {
	if !slices.ContainsFunc(t.policies, (*policy).bound) {
		return nil
	}
	var attempts []*attempt
	for _, e := range t.entries {
		attempts = append(attempts, slices.DeleteFunc([]*attempt{e.own, e.pod}, func(a *attempt) bool { return a == nil })...)
	}
	for _, p := range t.policies {
		if p.UnderTest && p.bound() {
			reportIdle(p, attempts)
		}
	}
	if err := t.probe(ctx, attempts); err != nil {
		return err
	}
	return t.experiment(ctx, attempts)
}

func reportIdle(p *policy, attempts []*attempt) {
	var selected, matched, changed bool
	for _, a := range attempts {
		for _, step := range a.steps {
			if step.Policy == p.Name && step.Validating == p.validating {
				selected, matched, changed = true, matched || step.Matched || len(step.Errors) > 0, changed || len(step.Errors) > 0
			}
		}
		changed = changed || slices.Contains(policiesOf(a.mutations), p.Name)
		// One that cannot get its parameters never runs, and is reported on the objects that it denies.
		if blamesPolicy(a.answer) && strings.Contains(a.refusal.Message, "failed to configure") && strings.Contains(a.refusal.Message, p.Name) {
			return
		}
	}
	switch {
	case !selected:
		p.add("spec.matchConstraints", verdict.Warning, verdict.RulePolicyUnmatched, "the policy never matched: its rules, selectors and parameters select none of the objects, each of which is tried as a CREATE",
			"check resourceRules and the selectors of the policy and its binding, or add an object and a labelled Namespace that it should match")
	case !matched:
		p.add("spec.matchConditions", verdict.Warning, verdict.RulePolicyUnmatched, "the policy never matched: its matchConditions held for none of the objects that it selects",
			"check the conditions, or add an object that meets them")
	case !changed && !p.validating:
		p.add("spec.mutations", verdict.Info, verdict.RulePolicyUnmatched, "the policy matched, and changed none of the objects", "add an object that it should change")
	}
}

// probe tries the barest pod, on which an expression that reads an optional field without a guard fails.
func (t *trial) probe(ctx context.Context, attempts []*attempt) error {
	body, err := json.Marshal(corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "bare-"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "registry.example.com/bare:1"}}},
	})
	if err != nil {
		return err
	}
	a, err := request{client: t.admin, path: t.resources[podKind].path(metav1.NamespaceDefault), body: body}.send(ctx)
	for _, step := range a.steps {
		p := t.policy(step.Policy, step.Validating)
		alreadyTold := slices.ContainsFunc(p.Findings, func(f verdict.Finding) bool { return f.Rule == verdict.RulePolicyFailed }) ||
			slices.ContainsFunc(attempts, func(other *attempt) bool {
				return slices.ContainsFunc(other.steps, func(s apiserver.PolicyStep) bool {
					return s.Policy == step.Policy && slices.Equal(s.Errors, step.Errors)
				})
			})
		if len(step.Errors) == 0 || alreadyTold {
			continue
		}
		if rule, fix := fixForFailure(step.Errors[0]); rule == verdict.RulePolicyFailed {
			p.add("spec", verdict.Warning, rule, "the policy fails on a pod with nothing but a generateName and one container: "+step.Errors[0], fix)
		}
	}
	return err
}
