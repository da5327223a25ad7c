package trial

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetsim/fleetsim/apiserver"
	"github.com/fleetsim/fleetsim/sim/internal/check/advice"
	"github.com/fleetsim/fleetsim/sim/internal/check/diff"
	"github.com/fleetsim/fleetsim/sim/verdict"
)

// tokenVolume is the name that the ServiceAccount plugin draws for each pod.
var tokenVolume = regexp.MustCompile(`kube-api-access-[a-z0-9]{5}`)

func withoutChance(object []byte) []byte {
	return tokenVolume.ReplaceAll(object, []byte("kube-api-access-xxxxx"))
}

// treeOf leaves out what any patch touches, even an empty one.
func treeOf(object runtime.Object) (diff.Tree, error) {
	encoded, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	tree, err := diff.Parse(withoutChance(encoded))
	delete(tree, "apiVersion")
	delete(tree, "kind")
	unstructured.RemoveNestedField(tree, "metadata", "managedFields")
	return tree, err
}

func changesBetween(before, after runtime.Object) ([]verdict.Change, error) {
	if before == nil || after == nil || equality.Semantic.DeepEqual(before, after) {
		return nil, nil
	}
	old, err := treeOf(before)
	if err != nil {
		return nil, err
	}
	changed, err := treeOf(after)
	return diff.Changes(old, changed), err
}

func mutationsOf(steps []apiserver.PolicyStep) (mutations []verdict.Mutation, err error) {
	for _, step := range steps {
		changes, err := changesBetween(step.Before, step.After)
		if err != nil {
			return nil, fmt.Errorf("comparing the result of policy %s: %w", step.Policy, err)
		}
		if len(changes) > 0 {
			mutations = append(mutations, verdict.Mutation{Policy: step.Policy, Changes: changes})
		}
	}
	return mutations, nil
}

func policiesOf(mutations []verdict.Mutation) (names []string) {
	for _, mutation := range mutations {
		if !slices.Contains(names, mutation.Policy) {
			names = append(names, mutation.Policy)
		}
	}
	return names
}

var policyDenial = regexp.MustCompile(`^(ValidatingAdmissionPolicy|policy) ['"]`)

func blamesPolicy(a answer) bool {
	return slices.ContainsFunc(a.causes(), func(cause metav1.StatusCause) bool {
		return cause.Field == "" && policyDenial.MatchString(cause.Message)
	})
}

// judgeSteps reports every policy that failed or objected. The server names only the first, and none that is ignored.
func (t *trial) judgeSteps(a *attempt) (findings []verdict.Finding, denials []verdict.Denial) {
	for _, step := range a.steps {
		p := t.policy(step.Policy, step.Validating)
		denies := blamesPolicy(a.answer) && (!step.Validating || p.denies())
		for _, failure := range step.Errors {
			severity, effect := verdict.Warning, "is skipped"
			if denies && !p.ignoresFailures {
				severity, effect = verdict.Error, "denies it"
			}
			rule, fix := fixForFailure(failure)
			findings = append(findings, a.subject.Finding("", severity, rule, fmt.Sprintf("the policy %s (%s) fails, and so %s: %s", p.Name, p.Position, effect, failure), fix))
		}
		for _, violation := range step.Violations {
			warned := slices.ContainsFunc(a.warnings, func(text string) bool {
				return strings.Contains(text, "'"+p.Name+"'") && strings.HasSuffix(text, violation)
			})
			switch denial := (verdict.Denial{Policy: p.Name, Message: violation}); {
			case slices.Contains(denials, denial):
			case denies && (!warned || strings.Contains(a.refusal.Message, "'"+p.Name+"'")):
				denials = append(denials, denial)
				findings = append(findings, a.subject.Finding("", verdict.Error, verdict.RulePolicyDenied,
					fmt.Sprintf("denied by the policy %s (%s): %s", p.Name, p.Position, violation), "change the object as the policy asks, or exempt it in the policy's binding"))
			case !warned:
				findings = append(findings, a.subject.Finding("", verdict.Warning, verdict.RulePolicyWarned,
					fmt.Sprintf("the policy %s (%s) records it in the audit log: %s", p.Name, p.Position, violation), "change the object as the policy asks, before its binding moves from Audit to Deny"))
			}
		}
	}
	return findings, denials
}

func fixForFailure(failure string) (verdict.Rule, string) {
	switch {
	case strings.Contains(failure, "may not mutate atomic"):
		return verdict.RulePolicyAtomic, advice.AtomicFix
	case strings.Contains(failure, "no such key"):
		return verdict.RulePolicyFailed, "guard what may be absent with has(), or read it as in object.spec.?initContainers.orValue([])"
	case strings.Contains(failure, "missing path"):
		return verdict.RulePolicyFailed, "add the parent list or map first when the object has none; see fleetsim policies gpu-toleration"
	}
	return verdict.RulePolicyFailed, "correct the policy's expression"
}
