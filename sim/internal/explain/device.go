package explain

import (
	"slices"
	"strconv"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/fleetsim/fleetsim/nodes/gpu"
)

// slack forgives the rounding of sums of decimal quantities.
const slack = 1e-6

func number(q resource.Quantity) float64 { return q.AsApproximateFloat64() }

type card struct {
	// used is in gpu.PartsPerCard.
	used int64
}

func (c *card) free() int64 { return max(0, gpu.PartsPerCard-c.used) }

type device struct {
	*resourcev1.Device
	pool *pool
	// index is its place in fleet.devices, unless it stands in for a device plugin's card.
	index  int
	plugin bool
	// taken devices are allocated whole. consumed is not nil if shares of it are.
	taken    bool
	consumed map[resourcev1.QualifiedName]float64

	// The rest is worked out when first needed.
	measured bool
	cards    []*card
	parts    int64
	crowded  bool
}

// measure finds the cards that the device is on, how much of them it is, and whether other
// devices have used up a counter that it needs.
func (d *device) measure() *device {
	if d.measured {
		return d
	}
	d.measured = true
	for _, use := range gpu.Uses(d.Device, &resourcev1.DeviceRequestAllocationResult{Driver: d.pool.driver}, d.pool.sets...) {
		d.cards = append(d.cards, d.pool.card(use.Card))
		d.parts += use.Parts
	}
	for _, consumption := range d.ConsumesCounters {
		for name, counter := range consumption.Counters {
			d.crowded = d.crowded || d.consumed == nil && number(counter.Value) > d.pool.left[consumption.CounterSet][name]+slack
		}
	}
	return d
}

func (d *device) shareable() bool {
	return d.AllowMultipleAllocations != nil && *d.AllowMultipleAllocations
}

// share returns how much of each capacity a request takes, before any rounding up by the device's policy.
func (d *device) share(asked *resourcev1.CapacityRequirements) map[resourcev1.QualifiedName]resource.Quantity {
	amounts := make(map[resourcev1.QualifiedName]resource.Quantity, len(d.Capacity))
	for name := range d.Capacity {
		amounts[name] = d.amount(asked, name)
	}
	return amounts
}

func (d *device) amount(asked *resourcev1.CapacityRequirements, name resourcev1.QualifiedName) resource.Quantity {
	if asked != nil {
		if amount, given := asked.Requests[name]; given {
			return amount
		}
	}
	if policy := d.Capacity[name].RequestPolicy; policy != nil && policy.Default != nil {
		return *policy.Default
	}
	return d.Capacity[name].Value
}

func (d *device) left(name resourcev1.QualifiedName) float64 {
	return number(d.Capacity[name].Value) - d.consumed[name]
}

// largeEnough reports whether the device, if it were free, would have the capacity that is asked for.
func (d *device) largeEnough(asked *resourcev1.CapacityRequirements) bool {
	if asked == nil {
		return true
	}
	for name, amount := range asked.Requests {
		if capacity, has := d.Capacity[name]; !has || amount.Cmp(largestShare(capacity)) > 0 {
			return false
		}
	}
	return true
}

func largestShare(capacity resourcev1.DeviceCapacity) resource.Quantity {
	switch policy := capacity.RequestPolicy; {
	case policy != nil && policy.ValidRange != nil && policy.ValidRange.Max != nil:
		return *policy.ValidRange.Max
	case policy != nil && len(policy.ValidValues) > 0:
		return policy.ValidValues[len(policy.ValidValues)-1]
	}
	return capacity.Value
}

// hasRoom can be wrong only in saying yes, and upstream's allocator has the last word on that.
func (d *device) hasRoom(asked *resourcev1.CapacityRequirements) bool {
	if d.taken || d.measure().crowded {
		return false
	}
	for name := range d.consumed {
		if number(d.amount(asked, name)) > d.left(name)+slack {
			return false
		}
	}
	return true
}

// repels returns the first taint that keeps a request with these tolerations off the device.
func (d *device) repels(tolerations []resourcev1.DeviceToleration) *resourcev1.DeviceTaint {
	for i, taint := range d.Taints {
		prevents := taint.Effect == resourcev1.DeviceTaintEffectNoSchedule || taint.Effect == resourcev1.DeviceTaintEffectNoExecute
		if prevents && !slices.ContainsFunc(tolerations, func(t resourcev1.DeviceToleration) bool { return resourceclaim.ToleratesTaint(t, taint) }) {
			return &d.Taints[i]
		}
	}
	return nil
}

// attribute finds a value by its full name, or by a name in the domain of the device's driver.
func (d *device) attribute(name string) (text string, found bool) {
	value, found := d.Attributes[resourcev1.QualifiedName(name)]
	if !found {
		other, qualified := strings.CutPrefix(name, d.pool.driver+"/")
		if !qualified {
			other = d.pool.driver + "/" + name
		}
		value, found = d.Attributes[resourcev1.QualifiedName(other)]
	}
	if !found {
		return "", false
	}
	return attributeText(value), true
}

func attributeText(value resourcev1.DeviceAttribute) string {
	switch {
	case value.StringValue != nil:
		return *value.StringValue
	case value.VersionValue != nil:
		return *value.VersionValue
	case value.IntValue != nil:
		return strconv.FormatInt(*value.IntValue, 10)
	case value.BoolValue != nil:
		return strconv.FormatBool(*value.BoolValue)
	}
	return value.String()
}

// slotPrefix begins the names of the counters by which NVIDIA's driver keeps MIG instances apart.
const slotPrefix = "memory-slice-"

// slots lists the positions on its card that a MIG instance covers, in order.
func (d *device) slots() []int {
	var slots []int
	for _, consumption := range d.ConsumesCounters {
		for name := range consumption.Counters {
			if digits, isSlot := strings.CutPrefix(name, slotPrefix); isSlot {
				if slot, err := strconv.Atoi(digits); err == nil {
					slots = append(slots, slot)
				}
			}
		}
	}
	slices.Sort(slots)
	return slots
}
