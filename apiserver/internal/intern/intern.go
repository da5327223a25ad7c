// Package intern makes equal maps in ResourceSlices share memory. A MIG fleet has hundreds of thousands of
// devices, but few distinct sets of capacities and counters, and one set of attributes per card and profile.
package intern

import (
	"hash/maphash"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/lru"
)

// rememberedMaps bounds what the tables keep alive after the slices are gone.
const rememberedMaps = 8192

var (
	attributes = lru.New(rememberedMaps)
	capacities = lru.New(rememberedMaps)
	counters   = lru.New(rememberedMaps)
	seeds      = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}
)

// Slice replaces the slice's maps with equal ones seen lately. Nobody may change them afterwards.
func Slice(slice *resourcev1.ResourceSlice) {
	var scratch []byte
	for i := range slice.Spec.SharedCounters {
		share(counters, &slice.Spec.SharedCounters[i].Counters, &scratch)
	}
	for i := range slice.Spec.Devices {
		device := &slice.Spec.Devices[i]
		share(attributes, &device.Attributes, &scratch)
		share(capacities, &device.Capacity, &scratch)
		for j := range device.ConsumesCounters {
			share(counters, &device.ConsumesCounters[j].Counters, &scratch)
		}
	}
}

// message is a pointer to a protobuf message. Its encoding covers every field, present and future.
type message[V any] interface {
	*V
	Size() int
	MarshalToSizedBuffer([]byte) (int, error)
}

// fingerprint sums the entries' hashes, so it needs no sorting. At 128 randomly seeded bits it stands for equality.
type fingerprint [len(seeds)]uint64

func share[K ~string, V any, M message[V]](seen *lru.Cache, entries *map[K]V, scratch *[]byte) {
	if len(*entries) == 0 {
		return
	}
	var sum fingerprint
	var key K
	var value V
	for key, value = range *entries {
		size := M(&value).Size()
		encoded := slices.Grow((*scratch)[:0], size)[:size]
		if _, err := M(&value).MarshalToSizedBuffer(encoded); err != nil {
			return
		}
		// A name never holds a zero byte, so the two parts cannot run together.
		*scratch = append(append(encoded, 0), key...)
		for i, seed := range seeds {
			sum[i] += maphash.Bytes(seed, *scratch)
		}
	}
	if shared, ok := seen.Get(sum); ok {
		*entries = shared.(map[K]V)
		return
	}
	seen.Add(sum, *entries)
}
