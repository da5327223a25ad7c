package gpu

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

type (
	attributes = map[resourcev1.QualifiedName]resourcev1.DeviceAttribute
	capacities = map[resourcev1.QualifiedName]resourcev1.DeviceCapacity
	counters   = map[string]resourcev1.Counter
)

const (
	memoryCapacity = "memory"
	sharesCapacity = "shares"
	mebibyte       = 1 << 20
)

func cardName(card int) string       { return "gpu-" + strconv.Itoa(card) }
func counterSetName(card int) string { return cardName(card) + "-counter-set" }

func mebibytes(n int64) resource.Quantity {
	return *resource.NewQuantity(n*mebibyte, resource.BinarySI)
}
func units(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.DecimalSI) }

func text(value string) resourcev1.DeviceAttribute {
	return resourcev1.DeviceAttribute{StringValue: &value}
}

func version(value string) resourcev1.DeviceAttribute {
	return resourcev1.DeviceAttribute{VersionValue: &value}
}

// blueprint is what one device has in common with its twin on every other card.
type blueprint struct {
	suffix   string // empty for the card itself
	profile  string
	capacity capacities
	counters counters
}

func (s Spec) blueprints() []blueprint {
	var all []blueprint
	switch {
	case s.publishesCard() && s.Mode == MIG:
		whole := placement{Profile: s.model().largest()}
		all = append(all, blueprint{capacity: whole.capacity(), counters: whole.counters()})
	case s.publishesCard():
		all = append(all, blueprint{capacity: s.cardCapacity()})
	}
	byProfile := map[string]capacities{}
	for _, p := range s.placements() {
		b := blueprint{suffix: p.suffix(), profile: p.Name}
		if s.dynamicMIG() {
			if byProfile[p.Name] == nil {
				byProfile[p.Name] = p.capacity()
			}
			b.capacity, b.counters = byProfile[p.Name], p.counters()
		} else {
			b.capacity = p.capacity()
			for slot := p.start; slot < p.start+p.MemorySlices; slot++ {
				b.capacity[resourcev1.QualifiedName("memorySlice"+strconv.Itoa(slot))] = resourcev1.DeviceCapacity{Value: units(1)}
			}
		}
		all = append(all, b)
	}
	return all
}

func (s Spec) devices(node string) []resourcev1.Device {
	blueprints := s.blueprints()
	taints := slices.Clip(slices.Clone(s.Taints))
	devices := make([]resourcev1.Device, 0, s.Count*len(blueprints))
	for card := range s.Count {
		parent := s.cardAttributes(node, card)
		byProfile := map[string]attributes{"": parent}
		for _, b := range blueprints {
			if byProfile[b.profile] == nil {
				byProfile[b.profile] = partitionAttributes(parent, b.profile)
			}
			d := resourcev1.Device{Name: cardName(card) + b.suffix, Attributes: byProfile[b.profile], Capacity: b.capacity, Taints: taints}
			switch {
			case s.dynamicMIG():
				d.ConsumesCounters = []resourcev1.DeviceCounterConsumption{{CounterSet: counterSetName(card), Counters: b.counters}}
			case s.Mode == MIG:
				d.Attributes = maps.Clone(d.Attributes)
				d.Attributes["uuid"] = text(s.instanceUUIDPrefix() + uuid(node, d.Name)[8:])
			case s.Mode == Shared || s.Mode == Fractional:
				d.AllowMultipleAllocations = new(true)
			}
			devices = append(devices, d)
		}
	}
	return devices
}

// cardAttributes invents a topology: two cards to a PCIe root, and half of the roots to a NUMA node.
func (s Spec) cardAttributes(node string, card int) attributes {
	m := s.model()
	root, roots := card/2, (s.Count+1)/2
	rootBus := 0x10 + 4*root
	a := attributes{
		"type":                            text("gpu"),
		"uuid":                            text(CardUUID(node, card)),
		"productName":                     text(m.ProductName),
		"brand":                           text("Nvidia"),
		"driverVersion":                   version("580.126.20"),
		"cudaDriverVersion":               version("13.0.0"),
		"addressingMode":                  text("None"),
		"resource.kubernetes.io/pciBusID": text(fmt.Sprintf("0000:%02x:00.0", rootBus+1+card%2)),
		"resource.kubernetes.io/pcieRoot": text(fmt.Sprintf("pci0000:%02x", rootBus)),
		"resource.kubernetes.io/numaNode": {IntValue: new(int64(2 * root / roots))},
	}
	if m.Architecture != "" {
		a["architecture"] = text(m.Architecture)
		a["cudaComputeCapability"] = version(m.ComputeCapability)
	}
	return a
}

func partitionAttributes(parent attributes, profile string) attributes {
	a := maps.Clone(parent)
	a["type"], a["profile"], a["parentUUID"] = text("mig"), text(profile), parent["uuid"]
	delete(a, "uuid")
	return a
}

func uuid(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "/")))
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}

// instanceUUIDPrefix depends only on the layout. A selector cannot see a device's pool,
// so this is how a claim tells two layouts of one model apart.
func (s Spec) instanceUUIDPrefix() string {
	return "MIG-" + uuid(slices.Sorted(slices.Values(s.Layout))...)[:8]
}

func (s Spec) cardCapacity() capacities {
	memory := mebibytes(s.model().MemoryMiB)
	switch {
	case s.Mode == Fractional:
		return capacities{sharesCapacity: consumable(units(fractionalShares), units(fractionalShares), units(1), units(1))}
	case s.Mode == Shared && s.Shares > 0:
		return capacities{
			memoryCapacity: consumable(memory, units(0), units(0), mebibytes(1)),
			sharesCapacity: consumable(units(int64(s.Shares)), units(1), units(1), units(1)),
		}
	case s.Mode == Shared:
		return capacities{memoryCapacity: consumable(memory, memory, mebibytes(1), mebibytes(1))}
	}
	return capacities{memoryCapacity: {Value: memory}}
}

func consumable(total, byDefault, least, step resource.Quantity) resourcev1.DeviceCapacity {
	valid := &resourcev1.CapacityRequestPolicyRange{Min: &least, Max: &total}
	// The API server refuses a step that has no room above the minimum, as with one share.
	if least.Cmp(total) < 0 {
		valid.Step = &step
	}
	return resourcev1.DeviceCapacity{Value: total, RequestPolicy: &resourcev1.CapacityRequestPolicy{Default: &byDefault, ValidRange: valid}}
}

func (p Profile) capacity() capacities {
	return capacities{
		memoryCapacity:    {Value: mebibytes(p.MemoryMiB)},
		"multiprocessors": {Value: units(p.Multiprocessors)},
		"copyEngines":     {Value: units(p.CopyEngines)},
		"decoders":        {Value: units(p.Decoders)},
		"encoders":        {Value: units(0)},
		"jpegEngines":     {Value: units(p.JPEGEngines)},
		"ofaEngines":      {Value: units(p.OFAEngines)},
	}
}

func (p placement) counters() counters {
	c := counters{
		"memory":          {Value: mebibytes(p.MemoryMiB)},
		"multiprocessors": {Value: units(p.Multiprocessors)},
		"copy-engines":    {Value: units(p.CopyEngines)},
		"decoders":        {Value: units(p.Decoders)},
		"encoders":        {Value: units(0)},
		"jpeg-engines":    {Value: units(p.JPEGEngines)},
		"ofa-engines":     {Value: units(p.OFAEngines)},
	}
	for slot := p.start; slot < p.start+p.MemorySlices; slot++ {
		c["memory-slice-"+strconv.Itoa(slot)] = resourcev1.Counter{Value: units(1)}
	}
	return c
}

// CardUUID is the same for a card whether a slice or a device plugin names it.
func CardUUID(node string, card int) string { return "GPU-" + uuid(node, cardName(card)) }
