package audit

import (
	"maps"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
)

// pool holds what one driver publishes under one pool name, and what is taken of it.
type pool struct {
	name   string
	slices map[string]*resourcev1.ResourceSlice
	// Definitions outlive their slices, since an allocation may be seen after its device has gone.
	devices map[string]definition[resourcev1.Device]
	sets    map[string]definition[resourcev1.CounterSet]

	held    map[string]*holding // by device
	drawn   map[string]*drawing // by counter set
	waiting []*grant            // for a definition
}

// definition is the latest word on a device or counter set.
type definition[T any] struct {
	value *T
	slice *resourcev1.ResourceSlice
}

func newPool(name string) *pool {
	return &pool{
		name:    name,
		slices:  map[string]*resourcev1.ResourceSlice{},
		devices: map[string]definition[resourcev1.Device]{},
		sets:    map[string]definition[resourcev1.CounterSet]{},
		held:    map[string]*holding{},
		drawn:   map[string]*drawing{},
	}
}

func (p *pool) publish(slice *resourcev1.ResourceSlice) {
	p.slices[slice.Name] = slice
	for i := range slice.Spec.Devices {
		define(p, p.devices, slice.Spec.Devices[i].Name, &slice.Spec.Devices[i], slice)
	}
	for i := range slice.Spec.SharedCounters {
		define(p, p.sets, slice.Spec.SharedCounters[i].Name, &slice.Spec.SharedCounters[i], slice)
	}
}

// define records a definition unless a slice of a newer generation still gives another.
func define[T any](p *pool, known map[string]definition[T], name string, value *T, slice *resourcev1.ResourceSlice) {
	if old, ok := known[name]; ok && p.slices[old.slice.Name] == old.slice && old.slice.Spec.Pool.Generation > slice.Spec.Pool.Generation {
		return
	}
	known[name] = definition[T]{value: value, slice: slice}
}

func (p *pool) withdraw(slice string) { delete(p.slices, slice) }

func (p *pool) currentSlices() []*resourcev1.ResourceSlice {
	return slices.Collect(maps.Values(p.slices))
}

// lookUp finds a device and the counter sets that it draws on, if all are known.
func (p *pool) lookUp(name string) (*resourcev1.Device, []resourcev1.CounterSet) {
	device := p.devices[name].value
	if device == nil {
		return nil, nil
	}
	var sets []resourcev1.CounterSet
	for _, consumption := range device.ConsumesCounters {
		set := p.sets[consumption.CounterSet].value
		if set == nil {
			return nil, nil
		}
		sets = append(sets, *set)
	}
	return device, sets
}
