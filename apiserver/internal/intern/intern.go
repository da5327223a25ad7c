// Package intern makes equal parts of ResourceSlices share memory. A MIG fleet has hundreds of thousands of
// devices, but few distinct sets of capacities and counters, and one set of attributes per card and profile.
// Those sets differ in an entry or two, so their entries are shared as well: each is several small objects
// that the garbage collector would have to visit.
package intern

import (
	"hash/maphash"
	"slices"
	"unique"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/lru"
)

// remembered bounds what each table keeps alive after the slices are gone.
const remembered = 8192

// table holds, by fingerprint, the maps of one type and their entries.
type table struct{ maps, entries *lru.Cache }

func newTable() table { return table{lru.New(remembered), lru.New(remembered)} }

var (
	attributes = newTable()
	capacities = newTable()
	counters   = newTable()
	seeds      = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}
)

// Slice replaces the slice's maps and names with equal ones seen lately. Nobody may change them afterwards.
func Slice(slice *resourcev1.ResourceSlice) {
	var scratch []byte
	for i := range slice.Spec.SharedCounters {
		share(counters, &slice.Spec.SharedCounters[i].Counters, &scratch)
	}
	for i := range slice.Spec.Devices {
		device := &slice.Spec.Devices[i]
		device.Name = unique.Make(device.Name).Value()
		share(attributes, &device.Attributes, &scratch)
		share(capacities, &device.Capacity, &scratch)
		for j := range device.ConsumesCounters {
			consumed := &device.ConsumesCounters[j]
			consumed.CounterSet = unique.Make(consumed.CounterSet).Value()
			share(counters, &consumed.Counters, &scratch)
		}
	}
}

// message is a pointer to a protobuf message. Its encoding covers every field, present and future.
type message[V any] interface {
	*V
	Size() int
	MarshalToSizedBuffer([]byte) (int, error)
}

// fingerprint stands for equality, at 128 randomly seeded bits. A map's is the sum of its entries', so it needs no sorting.
type fingerprint [len(seeds)]uint64

type entry[K ~string, V any] struct {
	key   K
	value V
}

func fingerprintOf[K ~string, V any, M message[V]](e *entry[K, V], scratch *[]byte) (hashes fingerprint, ok bool) {
	size := M(&e.value).Size()
	encoded := slices.Grow((*scratch)[:0], size)[:size]
	if _, err := M(&e.value).MarshalToSizedBuffer(encoded); err != nil {
		return hashes, false
	}
	// A name never holds a zero byte, so the two parts cannot run together.
	*scratch = append(append(encoded, 0), e.key...)
	for i, seed := range seeds {
		hashes[i] = maphash.Bytes(seed, *scratch)
	}
	return hashes, true
}

func share[K ~string, V any, M message[V]](seen table, entries *map[K]V, scratch *[]byte) {
	if len(*entries) == 0 {
		return
	}
	var sum fingerprint
	var e entry[K, V]
	for e.key, e.value = range *entries {
		hashes, ok := fingerprintOf[K, V, M](&e, scratch)
		if !ok {
			return
		}
		for i, hash := range hashes {
			sum[i] += hash
		}
	}
	if shared, ok := seen.maps.Get(sum); ok {
		*entries = shared.(map[K]V)
		return
	}
	// The given map may have readers already, so it is left as it is.
	shared := make(map[K]V, len(*entries))
	for e.key, e.value = range *entries {
		hashes, _ := fingerprintOf[K, V, M](&e, scratch) // It has been encoded once.
		if known, ok := seen.entries.Get(hashes); ok {
			e = known.(entry[K, V])
		} else {
			seen.entries.Add(hashes, e)
		}
		shared[e.key] = e.value
	}
	*entries = shared
	seen.maps.Add(sum, shared)
}
