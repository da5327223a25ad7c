package explain

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// unmatched explains selectors that fail, or that match nothing.
func (q *inquiry) unmatched(ctx context.Context) (reason, bool) {
	for _, r := range q.demand.requests {
		matches := slices.ContainsFunc(q.fleet.sites, r.matchesOn)
		for _, o := range r.options {
			if o.failure != nil && (!matches || q.stumbles(ctx, o)) {
				return q.selectorError(r, o), true
			}
		}
		if !matches {
			var details []string
			for _, o := range r.options {
				details = append(details, q.noMatch(ctx, o))
			}
			detail := "no device matches " + r.title + ": " + strings.Join(slices.Compact(details), "; or else, ")
			if n := q.fleet.incomplete; n > 0 {
				detail += fmt.Sprintf("; %s left out for lacking slices of %s resourceSliceCount", count(n, "pool")+verb(n, " is", " are"), verb(n, "its", "their"))
			}
			return reason{causeSelector, detail}, true
		}
	}
	return reason{}, false
}

// stumbles reports whether the allocator reaches a failing device on a node that the scheduler
// would search. One such node fails the whole attempt, even if others have room.
func (q *inquiry) stumbles(ctx context.Context, o *option) bool {
	for _, s := range q.open {
		if slices.ContainsFunc(o.failing[s.index], func(d *device) bool { return !d.taken || o.wantsAll() }) {
			if err := q.allocate(ctx, q.demand.claimsOn(s, asIs), s, nil).err; err != nil && !errors.Is(err, errTooLong) {
				return true
			}
		}
	}
	return false
}

func (q *inquiry) selectorError(r *request, o *option) reason {
	failing := distinct(o.failing, q.fleet.sites)
	detail := fmt.Sprintf("a selector for %s fails on %s (%v), and one failure ends the whole attempt", r.title, count(len(failing), "device"), o.failure)
	for _, f := range namedFields(slices.Concat(o.class.Spec.Selectors, o.Selectors)) {
		if _, kind := f.value(failing[0]); kind == 0 && strings.HasSuffix(o.failure.Error(), " "+f.id) {
			return reason{causeSelectorError, fmt.Sprintf(`%s; test first that %q is in device.%s[%q]; %s has %s`,
				detail, f.id, f.mapName(), f.domain, failing[0].Name, list(fieldNames(failing[:1], f.capacity), "and"))}
		}
	}
	return reason{causeSelectorError, detail}
}

func (f field) mapName() string {
	if f.capacity {
		return "capacity"
	}
	return "attributes"
}

func (q *inquiry) noMatch(ctx context.Context, o *option) string {
	if o.class == nil {
		return "no node advertises that resource, and no DeviceClass provides it"
	}
	var all, members []*device
	classSelectors := q.fleet.selectors.compile(o.class.Spec.Selectors)
	reachable := sets.New[*pool]()
	for _, s := range q.fleet.sites {
		reachable.Insert(s.pools...)
	}
	for _, d := range q.fleet.devices {
		if reachable.Has(d.pool) {
			if all = append(all, d); matchAll(ctx, classSelectors, d).ok {
				members = append(members, d)
			}
		}
	}
	if len(all) == 0 {
		return "no node publishes a device in a ResourceSlice"
	}
	if len(members) == 0 {
		drivers := sets.New[string]()
		for _, d := range all {
			drivers.Insert(d.pool.driver)
		}
		facts := append([]string{"driver is " + list(sets.List(drivers), "or")}, valuesOf(namedFields(o.class.Spec.Selectors), all)...)
		return fmt.Sprintf("none of the %s is of the class %s; among them, %s", count(len(all), "device"), o.class.Name, strings.Join(facts, ", and "))
	}
	var asks []string
	for _, selector := range o.Selectors {
		if selector.CEL != nil {
			asks = append(asks, abridge(selector.CEL.Expression))
		}
	}
	facts := valuesOf(namedFields(o.Selectors), members)
	if o.Capacity != nil {
		for _, name := range slices.Sorted(maps.Keys(o.Capacity.Requests)) {
			amount := o.Capacity.Requests[name]
			asks = append(asks, fmt.Sprintf("%s of %s", &amount, name))
			facts = append(facts, largestOf(name, members))
		}
	}
	text := fmt.Sprintf("it asks for %s, of the %s in the class %s", strings.Join(asks, " and "), count(len(members), "device"), o.class.Name)
	if len(facts) > 0 {
		text += "; among them, " + strings.Join(facts, ", and ")
	}
	return text
}

// valuesOf reads like "profile is 1g.5gb or 2g.10gb", for each field.
func valuesOf(fields []field, devices []*device) (facts []string) {
	for _, f := range fields {
		values := sets.New[string]()
		for _, d := range devices {
			if text, kind := f.value(d); kind != 0 {
				values.Insert(text)
			}
		}
		if len(values) == 0 {
			facts = append(facts, fmt.Sprintf("none has %s/%s (they have %s)", f.domain, f.id, list(fieldNames(devices, f.capacity), "and")))
		} else {
			facts = append(facts, f.id+" is "+list(sets.List(values), "or"))
		}
	}
	return facts
}

func largestOf(name resourcev1.QualifiedName, devices []*device) string {
	most := -1.0
	for _, d := range devices {
		if capacity, has := d.Capacity[name]; has {
			most = max(most, number(largestShare(capacity)))
		}
	}
	if most < 0 {
		return fmt.Sprintf("none has the capacity %s (they have %s)", name, list(fieldNames(devices, true), "and"))
	}
	return fmt.Sprintf("the most %s that one gives is %s", name, quantity(string(name), most))
}

func fieldNames(devices []*device, capacity bool) []string {
	names := sets.New[string]()
	for _, d := range devices {
		keys := maps.Keys(d.Attributes)
		if capacity {
			keys = maps.Keys(d.Capacity)
		}
		for name := range keys {
			names.Insert(string(name))
		}
	}
	return sets.List(names)
}

// abridge shortens an expression to what a reader needs: `profile == "1g.5gb"`.
func abridge(expression string) string {
	const longest = 200
	short := []rune(strings.Join(strings.Fields(lookup.ReplaceAllString(expression, "$3$4$5")), " "))
	if len(short) > longest {
		return string(short[:longest]) + "..."
	}
	return string(short)
}
