// Package machine finds out how much memory a run may use.
package machine

import (
	"os"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// MemoryVariable names the environment variable that replaces what the system reports.
const MemoryVariable = "FLEETSIM_MEMORY"

// Memory is in bytes. The zero value means that the system does not say.
type Memory struct {
	// Total is all that there is, and Free what other programs leave of it.
	Total, Free int64
	// Owner is what sets Total, as the subject of "has 8 GiB".
	Owner string
}

// ReadMemory asks the system, unless MemoryVariable is set. Its error is source.Problems.
func ReadMemory() (Memory, error) {
	text := os.Getenv(MemoryVariable)
	if text == "" {
		return systemMemory(), nil
	}
	quantity, err := source.ParseQuantity(text)
	if err == nil && quantity.Value() < 1<<20 {
		err = source.Problem{Cause: source.Quote(text) + " is less than 1Mi", Fix: "write it with a unit, such as 16Gi"}
	}
	if err != nil {
		var problems source.Problems
		problems.Merge(source.Position{File: MemoryVariable}, err)
		return Memory{}, problems
	}
	return Memory{Total: quantity.Value(), Free: quantity.Value(), Owner: MemoryVariable}, nil
}
