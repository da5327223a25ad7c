package packing

import (
	"cmp"
	"slices"
)

const (
	maxClasses      = 96   // in a Mix; pricing takes time in proportion
	maxTallies      = 4096 // kept between mixes
	maxPodsPerMix   = 1024
	halfLifeInPods  = 8192
	eagerForClasses = 16 // while there are no more classes than this, a new one counts at once
)

// Host is an amount of what pods need beside devices.
type Host struct{ MilliCPU, Memory int64 }

// Class is pods that ask for the same.
type Class struct {
	Shape int // of the device request, as an index of Mix.Shapes
	Host  Host
	Share float64
}

// Mix is the demand seen so far. It never changes, so prices can be kept for as long as it is current.
type Mix[Shape comparable] struct {
	Shapes  []Shape
	Classes []Class
}

// Demand learns the mix from pods as they come, and slowly forgets. The zero value is ready to use.
type Demand[Shape comparable] struct {
	tallies     []*tally[Shape] // heaviest first as of the last mix, then in order of arrival
	byKey       map[classKey[Shape]]*tally[Shape]
	seen, dueAt int
	mix         *Mix[Shape]
}

type classKey[Shape comparable] struct {
	shape Shape
	host  Host
}

type tally[Shape comparable] struct {
	classKey[Shape]
	weight float64
}

// Observe counts one pod that wants devices.
func (d *Demand[Shape]) Observe(shape Shape, host Host) {
	key := classKey[Shape]{shape, host}
	t, known := d.byKey[key]
	if !known {
		if d.byKey == nil {
			d.byKey = map[classKey[Shape]]*tally[Shape]{}
		}
		t = &tally[Shape]{classKey: key}
		d.byKey[key] = t
		d.tallies = append(d.tallies, t)
	}
	t.weight++
	if d.seen++; d.seen%halfLifeInPods == 0 {
		for _, t := range d.tallies {
			t.weight /= 2
		}
	}
	if d.seen >= d.dueAt || !known && len(d.tallies) <= eagerForClasses {
		d.publish()
	}
}

// Mix returns the same pointer until the mix is revised, which happens ever less often.
func (d *Demand[Shape]) Mix() *Mix[Shape] {
	if d.mix == nil {
		d.mix = &Mix[Shape]{}
	}
	return d.mix
}

func (d *Demand[Shape]) publish() {
	d.dueAt = d.seen + min(max(d.seen/2, 1), maxPodsPerMix)
	slices.SortStableFunc(d.tallies, func(a, b *tally[Shape]) int { return cmp.Compare(b.weight, a.weight) })
	if len(d.tallies) > maxTallies {
		for _, t := range d.tallies[maxTallies:] {
			delete(d.byKey, t.classKey)
		}
		d.tallies = slices.Delete(d.tallies, maxTallies, len(d.tallies))
	}
	common := d.tallies[:min(len(d.tallies), maxClasses)]
	total := 0.0
	for _, t := range common {
		total += t.weight
	}
	mix := &Mix[Shape]{}
	for _, t := range common {
		shape := slices.Index(mix.Shapes, t.shape)
		if shape < 0 {
			shape = len(mix.Shapes)
			mix.Shapes = append(mix.Shapes, t.shape)
		}
		mix.Classes = append(mix.Classes, Class{Shape: shape, Host: t.host, Share: t.weight / total})
	}
	// With one class the shares cannot move, and keeping the pointer keeps every price.
	if d.mix == nil || !slices.Equal(d.mix.Shapes, mix.Shapes) || !slices.Equal(d.mix.Classes, mix.Classes) {
		d.mix = mix
	}
}
