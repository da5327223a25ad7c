package trial

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetsim/fleetsim/apiserver"
	"github.com/fleetsim/fleetsim/sim/internal/check/diff"
	"github.com/fleetsim/fleetsim/sim/verdict"
)

// alike is how many objects are experimented on, among those that the policies treat in the very same way.
const alike = 3

// experiment is one object's further dry runs, with the mutating policies repeated or in other orders.
type experiment struct {
	*attempt
	// order names the policies that selected the object, by name.
	order    []string
	results  map[string]result
	observed []observation
}

// observation is a finding on a policy. For a pair, other is the second.
type observation struct {
	rule                   verdict.Rule
	policy, other, message string
}

// result is the object as the policies left it.
type result struct {
	tree     diff.Tree
	accepted bool
}

func (t *trial) experiment(ctx context.Context, attempts []*attempt) error {
	var experiments []*experiment
	seen := map[string]int{}
	for _, a := range attempts {
		if len(a.mutations) == 0 {
			continue
		}
		x := &experiment{attempt: a, results: map[string]result{}}
		for _, step := range a.steps {
			if !step.Validating && !slices.Contains(x.order, step.Policy) {
				x.order = append(x.order, step.Policy)
			}
		}
		treatment := fmt.Sprint(a.steps, a.mutations)
		if seen[treatment]++; seen[treatment] <= alike {
			experiments = append(experiments, x)
		}
	}
	err := each(ctx, experiments, func(ctx context.Context, x *experiment) error {
		if err := x.repeat(ctx); err != nil {
			return err
		}
		return x.reorder(ctx)
	})
	told := map[observation]bool{}
	for _, x := range experiments {
		for _, o := range x.observed {
			key := observation{o.rule, o.policy, o.other, ""}
			if told[key] {
				continue
			}
			told[key] = true
			fix := "add a matchCondition that is false once the change is there, or set a fixed value with an ApplyConfiguration"
			if o.rule == verdict.RulePolicyOrder {
				fix = "merge them into one policy, whose mutations run in order; or, if one only reads what the other writes, give it reinvocationPolicy: IfNeeded"
			}
			t.policy(o.policy, false).add("spec.mutations", verdict.Warning, o.rule, o.message, fix)
		}
	}
	return err
}

func (x *experiment) title() string {
	return verdict.Diff{Object: x.subject.ID(), Pods: x.subject.PodPrefix != ""}.Title()
}

// repeat runs each policy a second time, straight after the first.
func (x *experiment) repeat(ctx context.Context) error {
	r := x.request
	for _, name := range x.order {
		r.order = append(r.order, name, name)
	}
	a, err := r.send(ctx)
	if err != nil {
		return err
	}
	for start := 0; start < len(a.steps); start++ {
		first := a.steps[start]
		if !first.Repeated {
			continue
		}
		// A policy has a step for each binding and parameter. Only their sum has to be idempotent.
		var before, after runtime.Object
		var failures []string
		end := start
		for ; end < len(a.steps) && a.steps[end].Repeated && a.steps[end].Policy == first.Policy; end++ {
			if step := a.steps[end]; step.Matched {
				before, after, failures = cmp.Or(before, step.Before), step.After, append(failures, step.Errors...)
			}
		}
		start = end - 1
		changes, err := changesBetween(before, after)
		if err != nil {
			return err
		}
		var effect string
		switch {
		case len(changes) > 0:
			effect = "changes it again:" + listed(changes)
		case len(failures) > 0 && !x.failed(first.Policy):
			effect = "fails: " + failures[0]
		default:
			continue
		}
		x.observed = append(x.observed, observation{verdict.RulePolicyRepeats, first.Policy, "",
			fmt.Sprintf("the policy is not idempotent: run on its own result for %s, it %s", x.title(), effect)})
	}
	return nil
}

func (x *experiment) failed(policy string) bool {
	return slices.ContainsFunc(x.steps, func(step apiserver.PolicyStep) bool { return step.Policy == policy && len(step.Errors) > 0 })
}

// reorder tries the rotations and their reversals. Among them each policy comes first and last, and any three
// come in all six orders.
func (x *experiment) reorder(ctx context.Context) error {
	for shift := range len(x.order) {
		rotated := slices.Concat(x.order[shift:], x.order[:shift])
		reversed := slices.Clone(rotated)
		slices.Reverse(reversed)
		for _, order := range [][]string{rotated, reversed} {
			if err := x.bisect(ctx, swapsBetween(x.order, order)); err != nil {
				return err
			}
		}
	}
	return nil
}

// swapsBetween lists the orders from one to another, each a swap of two neighbours away from the last.
func swapsBetween(from, to []string) [][]string {
	path := [][]string{from}
	for target, name := range to {
		for at := slices.Index(from, name); at > target; at-- {
			from = slices.Clone(from)
			from[at-1], from[at] = from[at], from[at-1]
			path = append(path, from)
		}
	}
	return path
}

// bisect narrows a difference between the ends of a path down to single swaps, whose pairs are to blame.
func (x *experiment) bisect(ctx context.Context, path [][]string) error {
	if len(path) < 2 {
		return nil
	}
	one, other := path[0], path[len(path)-1]
	first, err := x.resultOf(ctx, one)
	if err != nil {
		return err
	}
	last, err := x.resultOf(ctx, other)
	if err != nil {
		return err
	}
	changes := diff.Changes(first.tree, last.tree)
	if len(changes) == 0 && first.accepted == last.accepted {
		return nil
	}
	if middle := len(path) / 2; len(path) > 2 {
		if err := x.bisect(ctx, path[:middle+1]); err != nil {
			return err
		}
		return x.bisect(ctx, path[middle:])
	}
	at := 0
	for one[at] == other[at] {
		at++
	}
	a, b := one[at], other[at]
	effect := "differs:" + listed(changes)
	if first.accepted != last.accepted {
		effect = map[bool]string{true: "is accepted, not refused", false: "is refused, not accepted"}[last.accepted]
	}
	x.observed = append(x.observed, observation{verdict.RulePolicyOrder, min(a, b), max(a, b), fmt.Sprintf(
		"the result of %s and %s depends on their order, which Kubernetes leaves to chance: with %[2]s first, the result for %s %s", a, b, x.title(), effect)})
	return nil
}

func (x *experiment) resultOf(ctx context.Context, order []string) (result, error) {
	key := strings.Join(order, "/")
	if known, ok := x.results[key]; ok {
		return known, nil
	}
	r := x.request
	r.order = order
	a, err := r.send(ctx)
	if err != nil {
		return result{}, err
	}
	outcome := result{accepted: a.accepted()}
	for _, step := range slices.Backward(a.steps) {
		if step.After != nil {
			outcome.tree, err = treeOf(step.After)
			break
		}
	}
	x.results[key] = outcome
	return outcome, err
}

func listed(changes []verdict.Change) string {
	const most = 5
	var text strings.Builder
	for _, change := range changes[:min(len(changes), most)] {
		text.WriteString("\n" + change.String())
	}
	if len(changes) > most {
		fmt.Fprintf(&text, "\nand %d more", len(changes)-most)
	}
	return text.String()
}
