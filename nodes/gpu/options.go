package gpu

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// The driver publishes no attribute for a card's mode, so selectors tell modes apart by capacity.
const (
	celAttributes = `device.attributes["` + Driver + `"]`
	celCapacity   = `device.capacity["` + Driver + `"]`

	hasShares        = `"shares" in ` + celCapacity
	hasMemory        = `"memory" in ` + celCapacity
	lacksMemory      = `!(` + hasMemory + `)`
	notPartitionable = `!("multiprocessors" in ` + celCapacity + `)`
	notShareable     = `!device.allowMultipleAllocations`
	hasOwnUUID       = `"uuid" in ` + celAttributes
)

// option is one way of meeting a request. Conditions are added only where the fleet has
// something to rule out, so most claims read like hand-written ones.
type option struct {
	name       string
	class      string
	conditions []string
	capacity   *resourcev1.CapacityRequirements
}

func (o *option) requireIf(needed bool, condition string) {
	if needed {
		o.conditions = append(o.conditions, condition)
	}
}

// options lists at least one way, the least wasteful first.
func (r Request) options(fleet []Spec) []option {
	wanted := r.wanted(fleet)
	switch {
	case r.Profile != "":
		return []option{{name: "instance", class: migClass, conditions: []string{attributeIs("profile", r.Profile)}}}
	case r.Memory != nil:
		return memoryOptions(r.Memory.DeepCopy(), wanted)
	case r.Fraction != 0:
		return fractionOptions(r.Fraction, wanted)
	}
	return cardOptions(wanted)
}

func cardOptions(fleet []Spec) []option {
	var shareCounts []int
	plainCards := false
	for _, s := range fleet {
		if s.Shares > 0 {
			shareCounts = append(shareCounts, s.Shares)
		} else if s.publishesCard() {
			plainCards = true
		}
	}
	slices.Sort(shareCounts)

	var options []option
	if plainCards || len(shareCounts) == 0 {
		card := option{name: "card", class: cardClass}
		card.requireIf(len(shareCounts) > 0, "!("+hasShares+" && "+hasMemory+")")
		options = append(options, card)
	}
	for _, n := range slices.Compact(shareCounts) {
		options = append(options, option{
			name:       fmt.Sprintf("all-%d-shares", n),
			class:      cardClass,
			conditions: []string{fmt.Sprintf(`%s && %s.shares.compareTo(quantity("%d")) == 0`, hasShares, celCapacity, n)},
			capacity:   consume(sharesCapacity, units(int64(n))),
		})
	}
	return options
}

func fractionOptions(fraction float64, fleet []Spec) []option {
	// The margin keeps a product such as 0.07 * 1000 = 70.00000000000001 from rounding up.
	shares := max(1, int64(math.Ceil(fraction*fractionalShares-1e-6)))
	part := option{name: "fraction", class: cardClass, capacity: consume(sharesCapacity, units(shares))}
	part.requireIf(slices.ContainsFunc(fleet, func(s Spec) bool { return s.Mode != Fractional }), hasShares+" && "+lacksMemory)

	card := option{name: "card", class: cardClass}
	card.requireIf(hasMode(fleet, Shared) || hasMode(fleet, Fractional), notShareable)
	card.requireIf(hasMode(fleet, MIG), notPartitionable)

	switch whole := hasMode(fleet, Whole); {
	case whole && hasMode(fleet, Fractional):
		return []option{part, card}
	case whole || len(fleet) == 0: // with no pools, the cards are in a scenario's own slices
		return []option{card}
	}
	return []option{part}
}

func memoryOptions(memory resource.Quantity, fleet []Spec) []option {
	enough := fmt.Sprintf("%s.memory.compareTo(quantity(%q)) >= 0", celCapacity, memory.String())
	card := option{name: "card", class: cardClass, conditions: []string{enough}}
	if hasMode(fleet, Fractional) {
		card.conditions[0] = hasMemory + " && " + enough
	}
	card.requireIf(hasMode(fleet, MIG), notPartitionable)
	if hasMode(fleet, Shared) {
		// On a card that is not shareable this only repeats the selector.
		card.capacity = consume(memoryCapacity, memory)
	}

	instance := option{name: "instance", class: migClass}
	smallest, instanceFits := smallestProfiles(memory, fleet)
	cardFits := slices.ContainsFunc(fleet, func(s Spec) bool {
		return (s.mode() == Whole || s.Mode == Shared) && memory.CmpInt64(s.model().MemoryMiB*mebibyte) <= 0
	})
	switch {
	case instanceFits && cardFits:
		instance.conditions = []string{smallest}
		return []option{instance, card}
	case instanceFits:
		instance.conditions = []string{smallest}
		return []option{instance}
	case hasMode(fleet, MIG) && !hasMode(fleet, Whole) && !hasMode(fleet, Shared):
		instance.conditions = []string{enough} // matches nothing, and shows why
		return []option{instance}
	}
	return []option{card}
}

// migChoice is the smallest adequate profile of one pool, if it has one.
type migChoice struct {
	spec      Spec
	published []placement
	profile   string
}

// smallestProfiles selects, in each MIG pool, the smallest profile with that much memory.
func smallestProfiles(memory resource.Quantity, fleet []Spec) (condition string, found bool) {
	var choices []migChoice
	for _, s := range fleet {
		if s.Mode == MIG {
			choices = append(choices, chooseProfile(memory, s))
		}
	}
	var alternatives []string
	for _, c := range choices {
		if c.profile == "" {
			continue
		}
		// A rival publishes this profile too, but has a different smallest one.
		var rivalModel, rivalLayout bool
		for _, other := range choices {
			if other.profile != c.profile && slices.ContainsFunc(other.published, func(p placement) bool { return p.Name == c.profile }) {
				rivalModel = true
				rivalLayout = rivalLayout || other.spec.model().Name == c.spec.model().Name
			}
		}
		o := option{conditions: []string{attributeIs("profile", c.profile)}}
		o.requireIf(rivalModel, attributeIs("productName", c.spec.model().ProductName))
		// Only a fixed layout can have such a rival: a dynamic pool's choice is the model's smallest.
		o.requireIf(rivalLayout, fmt.Sprintf("%s && %s.uuid.startsWith(%q)", hasOwnUUID, celAttributes, c.spec.instanceUUIDPrefix()))
		alternatives = append(alternatives, strings.Join(o.conditions, " && "))
	}
	slices.Sort(alternatives)
	return strings.Join(slices.Compact(alternatives), " || "), len(alternatives) > 0
}

func chooseProfile(memory resource.Quantity, s Spec) migChoice {
	c := migChoice{spec: s, published: s.placements()}
	adequate := slices.DeleteFunc(slices.Clone(c.published), func(p placement) bool { return memory.CmpInt64(p.MemoryMiB*mebibyte) > 0 })
	if len(adequate) > 0 {
		c.profile = slices.MinFunc(adequate, func(a, b placement) int {
			return cmp.Or(cmp.Compare(a.MemoryMiB, b.MemoryMiB), cmp.Compare(a.ComputeSlices, b.ComputeSlices), cmp.Compare(a.OFAEngines, b.OFAEngines))
		}).Name
	}
	return c
}

func (r Request) modelConditions() []string {
	products := r.products(func(m Model) string { return m.ProductName })
	switch len(products) {
	case 0:
		return nil
	case 1:
		return []string{attributeIs("productName", products[0])}
	}
	for i, product := range products {
		products[i] = strconv.Quote(product)
	}
	return []string{fmt.Sprintf("%s.productName in [%s]", celAttributes, strings.Join(products, ", "))}
}

func attributeIs(name, value string) string {
	return fmt.Sprintf("%s.%s == %q", celAttributes, name, value)
}

func consume(name resourcev1.QualifiedName, amount resource.Quantity) *resourcev1.CapacityRequirements {
	return &resourcev1.CapacityRequirements{Requests: map[resourcev1.QualifiedName]resource.Quantity{name: amount}}
}

func selectors(expressions ...string) []resourcev1.DeviceSelector {
	var all []resourcev1.DeviceSelector
	for _, expression := range expressions {
		all = append(all, resourcev1.DeviceSelector{CEL: &resourcev1.CELDeviceSelector{Expression: expression}})
	}
	return all
}
