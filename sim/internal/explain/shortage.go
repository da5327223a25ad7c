package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetsim/fleetsim/nodes/gpu"
)

// needs reads like "2 cards and 1g.5gb".
func (q *inquiry) needs() string {
	var parts []string
	for _, r := range q.demand.requests {
		var alternatives []string
		for _, o := range r.options {
			if devices := o.on(q.fleet.sites); len(devices) > 0 {
				alternatives = append(alternatives, o.describe(devices))
			}
		}
		parts = append(parts, strings.Join(slices.Compact(alternatives), " or "))
	}
	return list(parts, "and")
}

func (o *option) describe(devices []*device) string {
	thing := noun(devices)
	switch profiles := profilesOf(devices); {
	case o.resource != "":
		return fmt.Sprintf("%d %s", o.Count, o.resource)
	case o.wantsAll():
		return "every matching " + thing + " of a node"
	case len(profiles) > 0 && o.Count == 1:
		return list(profiles, "or")
	case len(profiles) > 0:
		return fmt.Sprintf("%d instances of %s", o.Count, list(profiles, "or"))
	case o.Capacity != nil && slices.ContainsFunc(devices, (*device).shareable):
		var shares []string
		for _, name := range slices.Sorted(maps.Keys(o.Capacity.Requests)) {
			shares = append(shares, quantity(string(name), number(o.Capacity.Requests[name]))+" "+string(name))
		}
		return list(shares, "and") + " on " + count(int(o.Count), thing)
	case thing == "device":
		return count(int(o.Count), thing) + " of the class " + o.DeviceClassName
	}
	return count(int(o.Count), thing)
}

func noun(devices []*device) string {
	if slices.ContainsFunc(devices, func(d *device) bool { return !d.plugin && d.pool.driver != gpu.Driver }) {
		return "device"
	}
	return "card"
}

// profilesOf returns nothing unless every device is a MIG instance.
func profilesOf(devices []*device) []string {
	profiles := sets.New[string]()
	for _, d := range devices {
		profile, isInstance := d.attribute("profile")
		if !isInstance || d.pool.driver != gpu.Driver {
			return nil
		}
		profiles.Insert(profile)
	}
	return sets.List(profiles)
}

func taintText(taint *resourcev1.DeviceTaint) string {
	if taint.Value == "" {
		return fmt.Sprintf("%s:%s", taint.Key, taint.Effect)
	}
	return fmt.Sprintf("%s=%s:%s", taint.Key, taint.Value, taint.Effect)
}

// taintedRoom reads like "2 cards with room have the taint k:NoSchedule", or is empty.
func (q *inquiry) taintedRoom() string {
	taints, cards := sets.New[string](), newSupply()
	for o := range q.demand.options {
		for _, d := range o.on(q.allowed) {
			if taint := d.repels(o.Tolerations); taint != nil && o.hasRoom(d) {
				taints.Insert(taintText(taint))
				cards.add([]*device{d})
			}
		}
	}
	if len(taints) == 0 {
		return ""
	}
	n := cards.size()
	return fmt.Sprintf("%s with room for it %s the taint %s", count(n, noun(cards.devices.UnsortedList())), verb(n, "has", "have"), list(sets.List(taints), "or"))
}

// size counts cards, or devices if they are on none.
func (s *supply) size() int {
	if len(s.cards) == 0 {
		return len(s.devices)
	}
	return len(s.cards)
}

func (q *inquiry) tainted() reason {
	fix := "remove the taint, or tolerate it in the claim"
	if len(q.demand.claims) == 0 {
		fix = "remove the taint, or use a claim that tolerates it, which a limit cannot"
	}
	return reason{causeDeviceTaint, fmt.Sprintf("needs %s; %s; %s", q.needs(), q.taintedRoom(), fix)}
}

func (q *inquiry) constrained() reason {
	var rules, facts []string
	for _, constraint := range q.demand.constraints() {
		name := attributeOf(constraint)
		agreeing, values := q.spread(name)
		rule, fact := "the same "+name, "no value is shared by more than "+count(agreeing, "free matching device")+" of a node"
		if constraint.DistinctAttribute != nil {
			rule, fact = "different values of "+name, "the free matching devices of a node have at most "+count(values, "value")
		}
		if values == 0 {
			fact = "no free matching device has " + name
		}
		rules, facts = append(rules, rule), append(facts, fact)
	}
	nodes := len(q.withRoom(q.allowed))
	return reason{causeConstraint, fmt.Sprintf("needs %s with %s; %s %s room without that, but not with it: %s",
		q.needs(), list(rules, "and"), count(nodes, "node"), verb(nodes, "has", "have"), strings.Join(facts, "; "))}
}

// spread finds, over all nodes, the most free devices with one value of an attribute, and the most values.
func (q *inquiry) spread(attribute string) (agreeing, values int) {
	for _, s := range q.allowed {
		counts, seen := map[string]int{}, sets.New[*device]()
		for o := range q.demand.options {
			for _, d := range o.matching[s.index] {
				if value, has := d.attribute(attribute); has && !seen.Has(d) && o.hasRoom(d) && d.repels(o.Tolerations) == nil {
					seen.Insert(d)
					counts[value]++
					agreeing = max(agreeing, counts[value])
				}
			}
		}
		values = max(values, len(counts))
	}
	return agreeing, values
}

// scattered explains requests that each match something, but never on one node.
func (q *inquiry) scattered() reason {
	why := causeExhausted
	if q.enoughIsFree() {
		why = causeFragmentation
	}
	return reason{why, fmt.Sprintf("needs %s on one node, but none of the %s has devices of every kind", q.needs(), count(len(q.fleet.sites), "node"))}
}

func (q *inquiry) exhausted() reason {
	var facts []string
	for _, r := range q.demand.requests {
		if o, _ := q.affordable(r); o != nil {
			continue
		}
		for _, o := range r.options {
			if b := q.balance(o); len(b.devices) > 0 {
				facts = append(facts, o.scarcity(b))
			} else if len(o.on(q.allowed)) > 0 {
				facts = append(facts, "every matching device is tainted, and too few would be free without the taints")
			}
		}
	}
	if all := newSupply(); len(facts) == 0 {
		for o := range q.demand.options {
			all.add(q.balance(o).devices)
		}
		facts = append(facts, fmt.Sprintf("the requests compete for %s, which %s %s cards' worth free in all", count(all.size(), "card"),
			verb(all.size(), "has", "have"), decimal(all.free[cardParts]/gpu.PartsPerCard)))
	}
	if room := q.taintedRoom(); room != "" {
		facts = append(facts, "besides, "+room)
	}
	if n := len(q.withRoom(q.foreign)); n > 0 {
		facts = append(facts, fmt.Sprintf("of %s with free devices, %s", count(n, "other node"), q.tally(q.withRoom(q.foreign))))
	}
	if node := q.pod.Status.NominatedNodeName; node != "" {
		facts = append(facts, "it is nominated for "+node)
	}
	return reason{causeExhausted, fmt.Sprintf("needs %s; %s", q.needs(), strings.Join(slices.Compact(facts), "; "))}
}

// scarcity says how little is free of what the option is short of.
func (o *option) scarcity(b *balance) string {
	devices, have, dim := b.devices, b.have, b.lacking
	matching := count(have.size(), "matching "+noun(devices))
	has := verb(have.size(), "has", "have")
	switch slice := sliceParts(devices); {
	case dim.name != "":
		return fmt.Sprintf("the %s %s %s %s left in all", matching, has, quantity(dim.name, have.free[dim]), dim.name)
	case slice > 0:
		return fmt.Sprintf("the %s %s %s of %s slices free", matching, has, decimal(have.free[cardParts]/slice), decimal(float64(have.size())*gpu.PartsPerCard/slice))
	case slices.ContainsFunc(devices, (*device).shareable) && o.Capacity != nil && len(o.Capacity.Requests) > 0:
		name := slices.Min(slices.Collect(maps.Keys(o.Capacity.Requests)))
		return fmt.Sprintf("the %s %s %s %s left in all", matching, has, quantity(string(name), have.free[dimension{"capacity", string(name)}]), name)
	}
	free := o.countFree(devices)
	if free == 0 {
		return fmt.Sprintf("%s %s %s in use", verb(have.size(), "the", "all"), matching, verb(have.size(), "is", "are"))
	}
	return fmt.Sprintf("only %d of %s %s free", free, matching, verb(free, "is", "are"))
}

func (o *option) countFree(devices []*device) (n int) {
	for _, d := range devices {
		if o.hasRoom(d) {
			n++
		}
	}
	return n
}
