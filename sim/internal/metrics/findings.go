package metrics

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/result"
)

// findingsPerKind is how many findings of one kind are listed before the rest are only counted.
const findingsPerKind = 20

type findingLog struct {
	// seen says of each distinct finding whether it is a violation.
	seen       map[result.Finding]bool
	violations int
	denials    map[string]*denial
	// unbound policies have a finding of their own, and are not also called unmatched.
	unbound map[string]bool
}

type denial struct {
	count int
	first *Pod
}

func newFindingLog() findingLog {
	return findingLog{seen: map[result.Finding]bool{}, denials: map[string]*denial{}, unbound: map[string]bool{}}
}

func (l *findingLog) add(f event.Finding) {
	l.seen[result.Finding{Kind: f.Kind, Message: f.Message}] = f.Violation
	if f.Violation {
		l.violations++
	}
}

var (
	// refusalPrefix is how the API server introduces the reason, naming the pod.
	refusalPrefix = regexp.MustCompile(`^(?i:pods?) "[^"]*" is (?:forbidden|invalid): `)
	objectName    = regexp.MustCompile(`[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?`)
)

func (l *findingLog) deny(p *Pod, reason string) {
	reason = objectName.ReplaceAllStringFunc(refusalPrefix.ReplaceAllString(reason, ""), func(word string) string {
		if word == p.Name {
			return "POD"
		}
		return word
	})
	d := l.denials[reason]
	if d == nil {
		d = &denial{first: p}
		l.denials[reason] = d
	}
	d.count++
	if inTimelineOrder(p, d.first) < 0 {
		d.first = p
	}
}

// summary lists violations first, in an order that does not depend on when findings arrived.
func (l *findingLog) summary(policies map[string]result.Policy, others []result.Finding) []result.Finding {
	all := slices.Concat(slices.Collect(maps.Keys(l.seen)), l.unmatched(policies), others)
	slices.SortFunc(all, func(a, b result.Finding) int {
		if l.seen[a] != l.seen[b] {
			if l.seen[a] {
				return -1
			}
			return +1
		}
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Message, b.Message))
	})
	return capped(append(all, l.denied()...))
}

func (l *findingLog) unmatched(policies map[string]result.Policy) []result.Finding {
	var found []result.Finding
	for name, p := range policies {
		if p.Matched+p.Mutated+p.Denied == 0 && !l.unbound[name] {
			found = append(found, result.Finding{Kind: "unmatchedPolicy", Message: fmt.Sprintf(
				"policy %q matched no pod create; if it is meant for pods, check its rules, its matchConditions and its binding's selectors", name)})
		}
	}
	return found
}

// denied puts the commonest reasons first, so that the cap keeps them.
func (l *findingLog) denied() []result.Finding {
	reasons := slices.SortedFunc(maps.Keys(l.denials), func(a, b string) int {
		return cmp.Or(cmp.Compare(l.denials[b].count, l.denials[a].count), cmp.Compare(a, b))
	})
	found := make([]result.Finding, len(reasons))
	for i, reason := range reasons {
		d := l.denials[reason]
		who := fmt.Sprintf("pod %s/%s was", d.first.Namespace, d.first.Name)
		if d.count > 1 {
			who = fmt.Sprintf("%d pods, such as %s/%s, were", d.count, d.first.Namespace, d.first.Name)
		}
		found[i] = result.Finding{Kind: "denied", Message: who + " rejected: " + reason}
	}
	return found
}

func capped(all []result.Finding) []result.Finding {
	total, listed := map[string]int{}, map[string]int{}
	for _, f := range all {
		total[f.Kind]++
	}
	kept := []result.Finding{}
	for _, f := range all {
		listed[f.Kind]++
		switch {
		case listed[f.Kind] <= findingsPerKind:
			kept = append(kept, f)
		case listed[f.Kind] == findingsPerKind+1:
			kept = append(kept, result.Finding{Kind: f.Kind, Message: fmt.Sprintf(
				"and %d more of this kind, which events.jsonl lists", total[f.Kind]-findingsPerKind)})
		}
	}
	return kept
}
