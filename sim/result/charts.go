package result

import (
	"fmt"
	"strconv"
	"strings"
)

// Charts holds what a report draws. Its size does not grow with the number of pods.
type Charts struct {
	Series Series `json:"series"`
	// WaitSeconds and AdmissionMs are quantile curves. The first stops where unbound pods begin.
	WaitSeconds Curve     `json:"waitSeconds"`
	AdmissionMs Curve     `json:"admissionMs"`
	Nodes       []NodeUse `json:"nodes"`
}

// Series is the run in equal steps from time zero. The last step may be shorter.
type Series struct {
	StepSeconds float64 `json:"stepSeconds"`
	// AllocatedPercent and Running are means over a step, and Pending is its peak.
	AllocatedPercent Numbers `json:"allocatedPercent"`
	Running          Numbers `json:"running"`
	Pending          Numbers `json:"pending"`
	// LongestQueueAtSeconds is when the most pods were first left pending, if any were.
	LongestQueueAtSeconds *float64 `json:"longestQueueAtSeconds,omitempty"`
	// FreeWhileQueuedPercent is the mean share of cards that were free while any pod was pending. What is stranded is part of it.
	FreeWhileQueuedPercent Numbers `json:"freeWhileQueuedPercent,omitempty"`
}

// Curve pairs percentiles with their values.
type Curve struct {
	Percentiles Numbers `json:"percentiles"`
	Values      Numbers `json:"values"`
}

// NodeUse is the final state of one node's cards.
type NodeUse struct {
	Name string `json:"name"`
	Pool string `json:"pool,omitempty"`
	// CardPercents is how much of each card is allocated, fullest first.
	CardPercents Numbers `json:"cardPercents"`
}

// Numbers is stored as one string of numbers and spaces, to keep result.json short enough to read.
type Numbers []float64

// MarshalText implements encoding.TextMarshaler.
func (n Numbers) MarshalText() ([]byte, error) {
	text := []byte{}
	for i, v := range n {
		if i > 0 {
			text = append(text, ' ')
		}
		text = strconv.AppendFloat(text, v, 'f', -1, 64)
	}
	return text, nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Numbers) UnmarshalText(text []byte) error {
	*n = nil
	for field := range strings.FieldsSeq(string(text)) {
		v, err := strconv.ParseFloat(field, 64)
		if err != nil {
			return fmt.Errorf("%q in a list of numbers", field)
		}
		*n = append(*n, v)
	}
	return nil
}
