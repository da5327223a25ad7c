// Package gpu describes NVIDIA cards as NVIDIA's DRA driver publishes them,
// turns a workload's request into a claim, and measures allocations in cards.
// It is pure: it builds API objects and talks to no cluster.
package gpu

import (
	"slices"
	"strings"
)

// Model is one kind of card.
type Model struct {
	Name              string // as a scenario writes it
	ProductName       string // as the driver publishes it
	Architecture      string
	ComputeCapability string
	MemoryMiB         int64     // as the card reports it, often less than its name says
	Profiles          []Profile // smallest first; none if the card lacks MIG
}

// Profile is one size of MIG instance.
type Profile struct {
	Name          string
	ID            int
	ComputeSlices int
	MemorySlices  int
	Starts        []int // the memory slices at which an instance may begin

	MemoryMiB       int64
	Multiprocessors int64
	CopyEngines     int64
	Decoders        int64
	JPEGEngines     int64
	OFAEngines      int64
}

// column holds one figure for each profile of a seven-slice card, smallest first.
type column [7]int64

type engines struct{ copy, decoders, jpeg column }

var (
	ampereEngines    = engines{column{1, 1, 1, 2, 3, 4, 7}, column{0, 1, 1, 1, 2, 2, 5}, column{0, 1, 0, 0, 0, 0, 1}}
	hopperEngines    = engines{column{1, 1, 1, 2, 3, 4, 8}, column{1, 1, 1, 2, 3, 4, 7}, column{1, 1, 1, 2, 3, 4, 7}}
	blackwellEngines = engines{column{2, 2, 2, 4, 6, 8, 16}, hopperEngines.decoders, hopperEngines.jpeg}
)

// docs/gpus.md says which of these figures are inferred.
var catalogue = []Model{
	{"A100-40GB", "NVIDIA A100-SXM4-40GB", "Ampere", "8.0.0", 40960, sevenSlices(
		[4]string{"5gb", "10gb", "20gb", "40gb"}, [4]int64{4864, 9856, 19968, 40192},
		column{14, 14, 14, 28, 42, 56, 98}, ampereEngines)},
	{"A100-80GB", "NVIDIA A100-SXM4-80GB", "Ampere", "8.0.0", 81920, sevenSlices(
		[4]string{"10gb", "20gb", "40gb", "80gb"}, [4]int64{9856, 19968, 40192, 80384},
		column{14, 14, 14, 28, 42, 56, 98}, ampereEngines)},
	{"A30", "NVIDIA A30", "Ampere", "8.0.0", 24576, []Profile{
		{"1g.6gb", 14, 1, 1, []int{0, 1, 2, 3}, 5952, 14, 1, 1, 0, 0},
		{"1g.6gb+me", 21, 1, 1, []int{0, 1, 2, 3}, 5952, 14, 1, 1, 1, 1},
		{"2g.12gb", 5, 2, 2, []int{0, 2}, 11968, 28, 2, 2, 0, 0},
		{"2g.12gb+me", 6, 2, 2, []int{0, 2}, 11968, 28, 2, 2, 1, 1},
		{"4g.24gb", 0, 4, 4, []int{0}, 24000, 56, 4, 4, 1, 1},
	}},
	{"H100-80GB", "NVIDIA H100 80GB HBM3", "Hopper", "9.0.0", 81559, sevenSlices(
		[4]string{"10gb", "20gb", "40gb", "80gb"}, [4]int64{9984, 20096, 40448, 81152},
		column{16, 16, 26, 32, 60, 64, 132}, hopperEngines)},
	{"H200", "NVIDIA H200", "Hopper", "9.0.0", 143771, sevenSlices(
		[4]string{"18gb", "35gb", "71gb", "141gb"}, [4]int64{16384, 33024, 71168, 143104},
		column{16, 16, 26, 32, 60, 64, 132}, hopperEngines)},
	// A half is 89Gi here: two of the 89.5Gi sometimes quoted would exceed the card's 178.5Gi.
	{"B200", "NVIDIA B200", "Blackwell", "10.0.0", 183359, sevenSlices(
		[4]string{"23gb", "45gb", "90gb", "180gb"}, [4]int64{20992, 45312, 91136, 182784},
		column{18, 18, 30, 36, 72, 72, 148}, blackwellEngines)},
	{"L4", "NVIDIA L4", "Ada Lovelace", "8.9.0", 23034, nil},
	{"L40S", "NVIDIA L40S", "Ada Lovelace", "8.9.0", 46068, nil},
	{"T4", "Tesla T4", "Turing", "7.5.0", 15360, nil},
	{"V100", "Tesla V100-SXM2-16GB", "Volta", "7.0.0", 16384, nil},
	{"A10", "NVIDIA A10", "Ampere", "8.6.0", 23028, nil},
}

// sevenSlices builds the profiles of a card with 7 compute and 8 memory slices.
// labels and memoryMiB describe 1, 2, 4 and 8 memory slices.
func sevenSlices(labels [4]string, memoryMiB [4]int64, multiprocessors column, e engines) []Profile {
	anywhere := []int{0, 1, 2, 3, 4, 5, 6}
	profiles := []Profile{
		{Name: "1g." + labels[0], ID: 19, ComputeSlices: 1, MemorySlices: 1, Starts: anywhere, MemoryMiB: memoryMiB[0]},
		{Name: "1g." + labels[0] + "+me", ID: 20, ComputeSlices: 1, MemorySlices: 1, Starts: anywhere, MemoryMiB: memoryMiB[0], OFAEngines: 1},
		{Name: "1g." + labels[1], ID: 15, ComputeSlices: 1, MemorySlices: 2, Starts: []int{0, 2, 4, 6}, MemoryMiB: memoryMiB[1]},
		{Name: "2g." + labels[1], ID: 14, ComputeSlices: 2, MemorySlices: 2, Starts: []int{0, 2, 4}, MemoryMiB: memoryMiB[1]},
		{Name: "3g." + labels[2], ID: 9, ComputeSlices: 3, MemorySlices: 4, Starts: []int{0, 4}, MemoryMiB: memoryMiB[2]},
		{Name: "4g." + labels[2], ID: 5, ComputeSlices: 4, MemorySlices: 4, Starts: []int{0}, MemoryMiB: memoryMiB[2]},
		{Name: "7g." + labels[3], ID: 0, ComputeSlices: 7, MemorySlices: 8, Starts: []int{0}, MemoryMiB: memoryMiB[3], OFAEngines: 1},
	}
	for i := range profiles {
		p := &profiles[i]
		p.Multiprocessors, p.CopyEngines, p.Decoders, p.JPEGEngines = multiprocessors[i], e.copy[i], e.decoders[i], e.jpeg[i]
	}
	return profiles
}

// Models lists the names in the catalogue.
func Models() []string {
	names := make([]string, len(catalogue))
	for i, m := range catalogue {
		names[i] = m.Name
	}
	return names
}

// Lookup finds a model by name, in any letter case. Its profiles are shared and read-only.
func Lookup(name string) (Model, bool) {
	i := slices.IndexFunc(catalogue, func(m Model) bool { return strings.EqualFold(m.Name, name) })
	if i < 0 {
		return Model{}, false
	}
	return catalogue[i], true
}

// modelNamed also accepts the models of traces, about which only the name is known.
func modelNamed(name string) Model {
	if m, ok := Lookup(name); ok {
		return m
	}
	return Model{Name: name, ProductName: name}
}

// profile finds a MIG profile by name.
func (m Model) profile(name string) (Profile, bool) {
	i := slices.IndexFunc(m.Profiles, func(p Profile) bool { return p.Name == name })
	if i < 0 {
		return Profile{}, false
	}
	return m.Profiles[i], true
}

func (m Model) profileNames() []string {
	names := make([]string, len(m.Profiles))
	for i, p := range m.Profiles {
		names[i] = p.Name
	}
	return names
}

// largest is the profile that takes the whole card, and so has the most of every resource.
func (m Model) largest() Profile { return m.Profiles[len(m.Profiles)-1] }

// productLabel spells the product as NVIDIA's GPU feature discovery does.
func (m Model) productLabel() string { return strings.ReplaceAll(m.ProductName, " ", "-") }
