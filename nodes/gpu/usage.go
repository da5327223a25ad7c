package gpu

import (
	"math/big"
	"slices"
	"strconv"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// PartsPerCard is the unit in which use of a card is counted. Every number up to 16, and 64
// and 1,000, divide it, so MIG slices, shares and thousandths add up to a card exactly.
const PartsPerCard = 64 * 9 * 125 * 7 * 11 * 13

// computeDomainDriver ships beside NVIDIA's GPU driver. Its devices are channels, not cards.
const computeDomainDriver = "compute-domain.nvidia.com"

// Use is the share of one card that an allocation takes.
type Use struct {
	Card  string // unique within the pool
	Parts int64  // of PartsPerCard
}

// CardOf returns the index of the card that one of NVIDIA's device names is on.
func CardOf(deviceName string) (index int, ok bool) {
	rest, ok := strings.CutPrefix(deviceName, "gpu-")
	if !ok {
		return 0, false
	}
	digits, _, _ := strings.Cut(strings.TrimPrefix(rest, "vfio-"), "-")
	n, err := strconv.ParseUint(digits, 10, 31)
	if err != nil {
		return 0, false
	}
	return int(n), true
}

// CountCards counts the cards that slices publish, in the newest generation of each pool.
func CountCards(published []*resourcev1.ResourceSlice) int {
	type pool struct{ driver, name string }
	type card struct {
		pool
		name string
	}
	newest := map[pool]int64{}
	for _, s := range published {
		p := pool{s.Spec.Driver, s.Spec.Pool.Name}
		newest[p] = max(newest[p], s.Spec.Pool.Generation)
	}
	cards := map[card]struct{}{}
	for _, s := range published {
		p := pool{s.Spec.Driver, s.Spec.Pool.Name}
		if s.Spec.Pool.Generation < newest[p] {
			continue
		}
		for i := range s.Spec.Devices {
			for _, name := range cardsUnder(p.driver, &s.Spec.Devices[i]) {
				cards[card{p, name}] = struct{}{}
			}
		}
	}
	return len(cards)
}

// cardsUnder names the cards that a device is on: one, unless it draws on several counter sets.
func cardsUnder(driver string, device *resourcev1.Device) []string {
	if driver == computeDomainDriver {
		return nil
	}
	if index, ok := CardOf(device.Name); ok && driver == Driver {
		return []string{cardName(index)}
	}
	var sets []string
	for _, c := range device.ConsumesCounters {
		sets = append(sets, c.CounterSet)
	}
	if len(sets) > 0 {
		return sets
	}
	if parent := stringAttribute(device, "parentUUID"); parent != "" && driver == Driver {
		return []string{parent}
	}
	return []string{device.Name}
}

// Uses says which cards an allocation of the device is on, and how much of each it takes.
// sets are the counter sets of the device's pool; NVIDIA's devices do not need them.
// Admin access takes nothing.
func Uses(device *resourcev1.Device, result *resourcev1.DeviceRequestAllocationResult, sets ...resourcev1.CounterSet) []Use {
	if result.AdminAccess != nil && *result.AdminAccess {
		return nil
	}
	var uses []Use
	for _, card := range cardsUnder(result.Driver, device) {
		share, isMIG := migShare(result.Driver, device)
		if !isMIG {
			share = counterShare(device, card, sets)
		}
		share.Mul(share, capacityShare(device, result))
		// Rounding down keeps the uses of one card from adding up to more than the card.
		parts := new(big.Int).Mul(share.Num(), big.NewInt(PartsPerCard))
		uses = append(uses, Use{Card: card, Parts: parts.Quo(parts, share.Denom()).Int64()})
	}
	return uses
}

// Parts is the sum of Uses.
func Parts(device *resourcev1.Device, result *resourcev1.DeviceRequestAllocationResult, sets ...resourcev1.CounterSet) int64 {
	var total int64
	for _, use := range Uses(device, result, sets...) {
		total += use.Parts
	}
	return total
}

// migShare reads the compute slices from the profile's name, so that it also serves
// imported cards that are not in the catalogue.
func migShare(driver string, device *resourcev1.Device) (*big.Rat, bool) {
	digits, _, found := strings.Cut(stringAttribute(device, "profile"), "g.")
	compute, err := strconv.ParseUint(digits, 10, 8)
	if driver != Driver || !found || err != nil {
		return nil, false
	}
	total := int64(7)
	if strings.Contains(stringAttribute(device, "productName"), "A30") {
		total = 4
	}
	return big.NewRat(min(int64(compute), total), total), true
}

// counterShare is the mean of the device's shares of the set's counters. Unlike the largest
// share, the mean adds up to at most one over any legal combination of devices.
func counterShare(device *resourcev1.Device, setName string, sets []resourcev1.CounterSet) *big.Rat {
	consumption := slices.IndexFunc(device.ConsumesCounters, func(c resourcev1.DeviceCounterConsumption) bool { return c.CounterSet == setName })
	set := slices.IndexFunc(sets, func(s resourcev1.CounterSet) bool { return s.Name == setName })
	var shares mean
	if consumption >= 0 && set >= 0 {
		for name, total := range sets[set].Counters {
			shares.add(device.ConsumesCounters[consumption].Counters[name].Value, total.Value)
		}
	}
	return shares.orWhole()
}

// capacityShare is how much of the device itself the allocation takes.
func capacityShare(device *resourcev1.Device, result *resourcev1.DeviceRequestAllocationResult) *big.Rat {
	var shares mean
	if result.ShareID == nil && len(result.ConsumedCapacity) == 0 {
		return shares.orWhole()
	}
	for _, name := range []resourcev1.QualifiedName{sharesCapacity, memoryCapacity} {
		if total, ok := device.Capacity[name]; ok {
			shares.add(result.ConsumedCapacity[name], total.Value)
			return shares.orWhole()
		}
	}
	for name, total := range device.Capacity {
		shares.add(result.ConsumedCapacity[name], total.Value)
	}
	return shares.orWhole()
}

// mean averages fractions exactly.
type mean struct {
	sum   big.Rat
	count int64
}

func (m *mean) add(part, total resource.Quantity) {
	if total.Sign() <= 0 {
		return
	}
	m.count++
	if part.Sign() > 0 {
		fraction := exact(part)
		m.sum.Add(&m.sum, fraction.Quo(fraction, exact(total)))
	}
}

func (m *mean) orWhole() *big.Rat {
	if m.count == 0 {
		return big.NewRat(1, 1)
	}
	return new(big.Rat).Quo(&m.sum, big.NewRat(m.count, 1))
}

func exact(q resource.Quantity) *big.Rat {
	if n, ok := q.AsInt64(); ok {
		return big.NewRat(n, 1)
	}
	r, _ := new(big.Rat).SetString(q.AsDec().String()) // a decimal always parses
	return r
}

func stringAttribute(device *resourcev1.Device, name resourcev1.QualifiedName) string {
	for _, spelling := range []resourcev1.QualifiedName{name, Driver + "/" + name} {
		if value := device.Attributes[spelling].StringValue; value != nil {
			return *value
		}
	}
	return ""
}
