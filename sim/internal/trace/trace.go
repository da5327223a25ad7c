// Package trace reads recorded job histories and node lists. It is pure.
package trace

import "time"

// Format names the layout of a trace file.
type Format string

// The formats, as a scenario writes them.
const (
	Alibaba2023 Format = "alibaba-2023"
	CSV         Format = "csv"
)

// Job is one row of a job history, and becomes one pod.
type Job struct {
	Name string `json:",omitempty"`
	Line int
	// Submit counts from the earliest job, unless the file gives offsets of its own.
	Submit time.Duration `json:",omitempty"`
	// Duration is nil for a job that never ends.
	Duration *time.Duration `json:",omitempty"`
	// MilliCPU and Memory, in bytes, are nil where the file does not say.
	MilliCPU *int64 `json:",omitempty"`
	Memory   *int64 `json:",omitempty"`
	// GPU is nil for a job that needs none.
	GPU *GPU `json:",omitempty"`
}

// GPU is what a job asks of the cards. At most one of Milli, Memory and Profile is set.
type GPU struct {
	Count   int
	Milli   int      `json:",omitempty"` // thousandths of each card, below 1,000
	Memory  int64    `json:",omitempty"` // bytes
	Profile string   `json:",omitempty"`
	Models  []string `json:",omitempty"` // sorted, each once
}

// Machine is one row of a node list.
type Machine struct {
	Name     string
	Line     int
	MilliCPU int64
	Memory   int64 // bytes
	GPUs     int
	Model    string
}
