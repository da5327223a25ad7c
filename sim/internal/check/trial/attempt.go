package trial

import (
	"context"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/kubernetes/pkg/features"

	"github.com/fleetsim/fleetsim/sim/internal/check/advice"
	"github.com/fleetsim/fleetsim/sim/internal/check/diff"
	"github.com/fleetsim/fleetsim/sim/verdict"
)

// attempt is a dry run, kept so that it can be sent again.
type attempt struct {
	subject advice.Subject
	request request
	answer
	mutations []verdict.Mutation
}

func (a *attempt) send(ctx context.Context) (err error) {
	if a.answer, err = a.request.send(ctx); err != nil {
		return err
	}
	a.mutations, err = mutationsOf(a.steps)
	// Thousands of attempts are kept, and these copies are most of their size.
	for i := range a.steps {
		a.steps[i].Before, a.steps[i].After = nil, nil
	}
	return err
}

func edited(body []byte, edit func(*unstructured.Unstructured)) ([]byte, error) {
	tree, err := diff.Parse(body)
	if err != nil {
		return nil, err
	}
	edit(&unstructured.Unstructured{Object: tree})
	return json.Marshal(tree)
}

// fromAnotherCluster matches the fields of kubectl get's output that tie an object to its stored copy.
var fromAnotherCluster = regexp.MustCompile(`"(resourceVersion|uid|managedFields)"`)

// tryOwn tries the object itself.
func (t *trial) tryOwn(ctx context.Context, e *entry) (err error) {
	a := &attempt{subject: advice.Subject{Object: e.Object}, request: request{client: t.admin, path: e.resource.path(e.Namespace), body: e.JSON}}
	e.own = a
	if fromAnotherCluster.Match(e.JSON) {
		a.request.body, err = edited(e.JSON, func(object *unstructured.Unstructured) {
			object.SetResourceVersion("")
			object.SetUID("")
			object.SetManagedFields(nil)
		})
		if err != nil {
			return err
		}
	}
	if err := a.send(ctx); err != nil {
		return err
	}
	// Unknown fields hide every other fault, so the object goes again without them.
	if a.refusal != nil {
		if unknown := advice.UnknownFields(e.Object, *a.refusal); len(unknown) > 0 {
			e.Findings, a.request.lenient = append(e.Findings, unknown...), true
			if err := a.send(ctx); err != nil {
				return err
			}
		}
	}
	if slices.ContainsFunc(a.causes(), aboutServiceRange) && e.groupKind() == serviceKind {
		if err := t.tryWithoutAddresses(ctx, e); err != nil {
			return err
		}
	}
	t.record(e, a)
	return t.compareStored(e)
}

// tryAll tries what is left, and the pods of workloads.
func (t *trial) tryAll(ctx context.Context) error {
	return each(ctx, t.selected(func(e *entry) bool { return e.served }), func(ctx context.Context, e *entry) error {
		if e.own != nil {
			// The pod comes first, since a second try of a stored workload returns no object.
			if err := t.tryPod(ctx, e); err != nil {
				return err
			}
			return t.tryUnderPolicies(ctx, e)
		}
		if err := t.tryOwn(ctx, e); err != nil {
			return err
		}
		return t.tryPod(ctx, e)
	})
}

// tryUnderPolicies shows the policies an object that had its turn before they were in force.
func (t *trial) tryUnderPolicies(ctx context.Context, e *entry) error {
	if !slices.ContainsFunc(t.policies, (*policy).bound) || !e.own.accepted() || e.groupKind().Group == admissionGroup {
		return nil
	}
	if err := e.own.send(ctx); err != nil {
		return err
	}
	// Any other refusal comes from meeting its stored self, as a default class does.
	if len(e.own.mutations) == 0 && !blamesPolicy(e.own.answer) {
		e.own.refusal = nil
	}
	t.record(e, e.own)
	return nil
}

// record turns an answer into findings and a diff.
func (t *trial) record(e *entry, a *attempt) {
	var findings []verdict.Finding
	for _, text := range a.warnings {
		// The server has already warned of these on the template.
		if a.subject.PodPrefix != "" && slices.ContainsFunc(e.own.warnings, func(own string) bool { return strings.HasSuffix(own, text) }) {
			continue
		}
		if finding, ok := advice.Warning(a.subject, text, t.release()); ok {
			findings = append(findings, finding)
		}
	}
	judged, denials := t.judgeSteps(a)
	findings = append(findings, judged...)
	switch {
	case a.accepted(), blamesPolicy(a.answer) && slices.ContainsFunc(judged, isError):
	case blamesPolicy(a.answer):
		findings = append(findings, a.subject.Finding("", verdict.Error, verdict.RulePolicyFailed, a.refusal.Message,
			"give the policy what the message says it lacks, such as its parameters or their CustomResourceDefinition"))
	case a.refusal.Code == http.StatusServiceUnavailable || a.refusal.Code == http.StatusGatewayTimeout:
		findings = append(findings, a.subject.Finding("", verdict.Warning, verdict.RuleUnchecked, "unchecked: "+a.refusal.Message, "check again"))
	default:
		for _, finding := range advice.Refusal(a.subject, *a.refusal) {
			if len(a.mutations) > 0 {
				finding.Message += " (as changed by " + strings.Join(policiesOf(a.mutations), ", ") + ")"
			}
			findings = append(findings, finding)
		}
	}
	for _, finding := range findings {
		if finding.Rule == verdict.RulePodSecurity && isError(finding) {
			e.Findings = slices.DeleteFunc(e.Findings, func(f verdict.Finding) bool { return f.Rule == finding.Rule && f.Severity == verdict.Warning })
		}
		if !slices.Contains(e.Findings, finding) {
			e.Findings = append(e.Findings, finding)
		}
	}
	if len(a.mutations)+len(denials) > 0 {
		e.Diffs = append(e.Diffs, verdict.Diff{
			Object: e.Object.ID(), File: e.File, Line: e.Line, Pods: a.subject.PodPrefix != "",
			Mutations: append([]verdict.Mutation{}, a.mutations...), Denials: append([]verdict.Denial{}, denials...),
		})
	}
}

func isError(finding verdict.Finding) bool { return finding.Severity == verdict.Error }

// compareStored looks for what the server dropped. What a policy changed cannot be told from that.
func (t *trial) compareStored(e *entry) error {
	if e.own.refusal != nil || len(e.own.mutations) > 0 {
		return nil
	}
	sent, err := diff.Parse(e.own.request.body)
	if err != nil {
		return err
	}
	stored, err := diff.Parse(withoutChance(e.own.body))
	if err != nil {
		return err
	}
	// The server writes the first two itself, and folds a Secret's stringData into its data.
	for _, key := range []string{"metadata", "status", "stringData"} {
		delete(sent, key)
		delete(stored, key)
	}
	for _, path := range diff.Dropped(sent, stored) {
		unknown := func(f verdict.Finding) bool {
			return f.Rule == verdict.RuleUnknownField && strings.HasPrefix(dotted.Replace(f.Field), dotted.Replace(path))
		}
		if !slices.ContainsFunc(e.Findings, unknown) {
			e.Findings = append(e.Findings, advice.Dropped(e.Object, path))
		}
	}
	if t.job.KeepStored && e.groupKind() != serviceKind { // Its addresses and ports are drawn by chance.
		e.Stored, err = json.Marshal(stored)
	}
	return err
}

// dotted lets a[b] and a.b compare equal.
var dotted = strings.NewReplacer("[", ".", "]", "")

var serviceKind = corev1.SchemeGroupVersion.WithKind("Service").GroupKind()

func aboutServiceRange(cause metav1.StatusCause) bool {
	return strings.Contains(cause.Message, "failed to allocate IP") || strings.Contains(cause.Message, "not configured")
}

// tryWithoutAddresses judges a Service whose address or IP family lies outside this server's range. Only the
// user's own cluster could tell whether it lies inside that one's.
func (t *trial) tryWithoutAddresses(ctx context.Context, e *entry) (err error) {
	a := e.own
	if service, ok := e.Typed().(*corev1.Service); ok && service.Spec.ClusterIP != corev1.ClusterIPNone {
		var status metav1.Status
		status.Details = &metav1.StatusDetails{}
		strict := utilfeature.DefaultFeatureGate.Enabled(features.StrictIPCIDRValidation)
		validate := func(path *field.Path, address string) {
			for _, problem := range utilvalidation.IsValidIPForLegacyField(path, address, strict, nil) {
				status.Details.Causes = append(status.Details.Causes, metav1.StatusCause{Field: problem.Field, Message: problem.ErrorBody()})
			}
		}
		for i, address := range service.Spec.ClusterIPs {
			validate(field.NewPath("spec", "clusterIPs").Index(i), address)
		}
		if len(service.Spec.ClusterIPs) == 0 && service.Spec.ClusterIP != "" {
			validate(field.NewPath("spec", "clusterIP"), service.Spec.ClusterIP)
		}
		if len(status.Details.Causes) > 0 {
			e.Findings = append(e.Findings, advice.Refusal(a.subject, status)...)
		}
	}
	e.add("spec", verdict.Info, verdict.RuleAssumed, "its cluster IP and IP families were assumed to be within the cluster's service range", "compare them with kubectl get servicecidrs")
	a.request.body, err = edited(a.request.body, func(object *unstructured.Unstructured) {
		if address, _, _ := unstructured.NestedString(object.Object, "spec", "clusterIP"); address != corev1.ClusterIPNone {
			unstructured.RemoveNestedField(object.Object, "spec", "clusterIP")
		}
		for _, name := range []string{"clusterIPs", "ipFamilies", "ipFamilyPolicy"} {
			unstructured.RemoveNestedField(object.Object, "spec", name)
		}
	})
	if err != nil {
		return err
	}
	return a.send(ctx)
}
