package explain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// Upstream's names and words, from pkg/scheduler/framework/plugins/noderesources/fit.go.
const (
	fitPlugin    = "NodeResourcesFit"
	taintPlugin  = "TaintToleration"
	insufficient = "Insufficient "
	tooManyPods  = "Too many pods"
)

// survey sorts the nodes by what, devices aside, they have against a pod.
type survey struct {
	// open nodes would take it, and full ones lack CPU, memory or the like. allowed is both, open first.
	open, full, allowed []*site
	// barred nodes turn it away, and foreign ones are not among those that it asks for.
	barred, foreign []*site
	// objections completes "N nodes ..." for the barred and the foreign.
	objections map[*site]string
	// lacking names what each full node is short of.
	lacking map[*site][]corev1.ResourceName
}

func (q *inquiry) surveyNodes(ctx context.Context) error {
	verdicts, err := q.NodeVerdicts(ctx, q.pod)
	if err != nil {
		return err
	}
	q.objections, q.lacking = map[*site]string{}, map[*site][]corev1.ResourceName{}
	affinity := nodeaffinity.GetRequiredNodeAffinity(q.pod)
	for _, s := range q.fleet.sites {
		verdict, rejected := verdicts[s.node.Name]
		if wanted, err := affinity.Match(s.node); err != nil || !wanted {
			q.foreign, q.objections[s] = append(q.foreign, s), "outside its "+selectionText(q.pod)
		} else if claim := q.heldElsewhere(s); claim != "" {
			q.foreign, q.objections[s] = append(q.foreign, s), "out of reach of the devices that its claim "+claim+" already holds"
		} else if rejected && verdict.Plugin != fitPlugin {
			q.barred, q.objections[s] = append(q.barred, s), q.objection(s, verdict)
		} else if lacking := q.shortages(verdict); len(lacking) > 0 {
			q.full, q.lacking[s] = append(q.full, s), lacking
		} else {
			q.open = append(q.open, s)
		}
	}
	q.allowed = slices.Concat(q.open, q.full)
	return nil
}

func (q *inquiry) heldElsewhere(s *site) (claimName string) {
	for _, claim := range q.held {
		if reach := claim.Status.Allocation.NodeSelector; reach != nil {
			if matches, err := nodeaffinity.NewLazyErrorNodeSelector(reach).Match(s.node); err != nil || !matches {
				return claim.Name
			}
		}
	}
	return ""
}

// shortages leaves out a device plugin's resource, which counts as devices.
func (q *inquiry) shortages(verdict NodeVerdict) (lacking []corev1.ResourceName) {
	for _, text := range verdict.Reasons {
		name := corev1.ResourceName(strings.TrimPrefix(text, insufficient))
		if text == tooManyPods {
			name = corev1.ResourcePods
		}
		if q.limits[name] == 0 {
			lacking = append(lacking, name)
		}
	}
	return lacking
}

func selectionText(pod *corev1.Pod) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(pod.Spec.NodeSelector)) {
		parts = append(parts, key+"="+pod.Spec.NodeSelector[key])
	}
	affinity := pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return "node selector (" + strings.Join(parts, ", ") + ")"
	}
	var terms []string
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		var all []string
		for _, rule := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			all = append(all, strings.TrimSpace(fmt.Sprintf("%s %s %s", rule.Key, rule.Operator, strings.Join(rule.Values, ", "))))
		}
		terms = append(terms, strings.Join(all, " and "))
	}
	return "node affinity (" + strings.Join(append(parts, strings.Join(terms, ", or ")), ", ") + ")"
}

func (q *inquiry) objection(s *site, verdict NodeVerdict) string {
	if s.node.Spec.Unschedulable && verdict.Plugin == "NodeUnschedulable" {
		return "cordoned"
	}
	if verdict.Plugin == taintPlugin {
		// Upstream's message does not say which taint.
		var taints []string
		for _, taint := range s.node.Spec.Taints {
			tolerated := slices.ContainsFunc(q.pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(klog.Background(), &taint, true) })
			if taint.Effect != corev1.TaintEffectPreferNoSchedule && !tolerated {
				taints = append(taints, taint.ToString())
			}
		}
		if slices.Sort(taints); len(taints) > 0 {
			return "tainted " + list(taints, "and")
		}
	}
	return fmt.Sprintf("ruled out by %s (%s)", verdict.Plugin, anonymous(strings.Join(verdict.Reasons, "; "), q.pod))
}

// tally reads like "3 are cordoned and 1 is tainted ...".
func (q *inquiry) tally(sites []*site) string {
	counts := map[string]int{}
	for _, s := range sites {
		counts[q.objections[s]]++
	}
	objections := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	for i, objection := range objections {
		objections[i] = fmt.Sprintf("%d %s %s", counts[objection], verb(counts[objection], "is", "are"), objection)
	}
	return list(objections, "and")
}

// excluded explains a pod that may use none of the nodes that could ever serve it.
func (q *inquiry) excluded() reason {
	sites := slices.DeleteFunc(slices.Concat(q.barred, q.foreign), func(s *site) bool { return !q.demand.matchesOn(s) })
	which := count(len(sites), "node") + " with matching devices"
	if len(sites) == 0 || len(q.demand.requests) == 0 {
		sites = slices.Concat(q.barred, q.foreign)
		which = count(len(sites), "node")
	}
	return reason{causeNodeSelection, fmt.Sprintf("can use no node: of %s, %s%s", which, q.tally(sites), q.labelValues())}
}

// labelValues names the values that do exist for a node selector that nothing meets.
func (q *inquiry) labelValues() (note string) {
	for _, key := range slices.Sorted(maps.Keys(q.pod.Spec.NodeSelector)) {
		values := sets.New[string]()
		for _, s := range q.fleet.sites {
			if value, has := s.node.Labels[key]; has {
				values.Insert(value)
			}
		}
		if len(values) == 0 {
			note += "; no node has the label " + key
		} else if !values.Has(q.pod.Spec.NodeSelector[key]) {
			note += fmt.Sprintf("; the label %s is %s", key, list(sets.List(values), "or"))
		}
	}
	return note
}

// withRoom keeps the nodes that have enough free devices.
func (q *inquiry) withRoom(sites []*site) []*site {
	return slices.DeleteFunc(slices.Clone(sites), func(s *site) bool { return !q.demand.plausible(s, asIs) })
}

func (q *inquiry) barredFromRoom() reason {
	sites := q.withRoom(q.barred)
	return reason{causeNodeSelection, fmt.Sprintf("needs %s, and there is room only on %s that it cannot use: %s", q.needs(), count(len(sites), "node"), q.tally(sites))}
}

func (q *inquiry) largeEnough(s *site) bool {
	return !slices.ContainsFunc(q.lacking[s], func(name corev1.ResourceName) bool { return q.requests[name] > s.allocatable(name)+slack })
}

func (q *inquiry) tooLarge(sites []*site) reason {
	which := "the " + count(len(sites), "node") + " that it can use"
	if len(q.demand.requests) > 0 {
		which = "the " + count(len(sites), "node") + " with matching devices"
	}
	exceeds := func(s *site, name corev1.ResourceName) bool { return q.requests[name] > s.allocatable(name)+slack }
	return reason{causeNodeResources, "is too large for " + which + ": " + q.shortfall(sites, exceeds, (*site).allocatable, "in all")}
}

func (q *inquiry) crowdedOut() reason {
	sites := q.withRoom(q.full)
	which := "the " + count(len(sites), "node") + " that it can use"
	if len(q.demand.requests) > 0 {
		which = "the " + count(len(sites), "node") + " with free devices for it"
	}
	short := func(*site, corev1.ResourceName) bool { return true }
	return reason{causeNodeResources, "has no room on " + which + ": " + q.shortfall(sites, short, (*site).free, "free")}
}

func (s *site) free(name corev1.ResourceName) float64 {
	return max(0, s.allocatable(name)-s.requested[name])
}

// shortfall reads like "it needs 64 cpu, and 2 have at most 16 in all".
func (q *inquiry) shortfall(sites []*site, short func(*site, corev1.ResourceName) bool, have func(*site, corev1.ResourceName) float64, how string) string {
	nodes, most := map[corev1.ResourceName]int{}, map[corev1.ResourceName]float64{}
	for _, s := range sites {
		for _, name := range q.lacking[s] {
			if short(s, name) {
				nodes[name]++
				most[name] = max(most[name], have(s, name))
			}
		}
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		subject := fmt.Sprintf("%d %s", nodes[name], verb(nodes[name], "has", "have"))
		if name == corev1.ResourcePods {
			parts = append(parts, subject+" reached the limit on pods")
			continue
		}
		parts = append(parts, fmt.Sprintf("it needs %s %s, and %s at most %s %s",
			quantity(string(name), q.requests[name]), name, subject, quantity(string(name), most[name]), how))
	}
	return strings.Join(parts, "; ")
}

// alsoFull warns when the change that a reason suggests would not be enough.
func (q *inquiry) alsoFull(why reason, best *site) reason {
	var names []string
	for _, name := range q.lacking[best] {
		names = append(names, string(name))
	}
	if slices.Sort(names); len(names) > 0 {
		why.detail += "; even then, the node would be short of " + list(names, "and")
	}
	return why
}
