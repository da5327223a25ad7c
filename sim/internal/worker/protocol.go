// Package worker runs a cluster in a child process of the same binary, and streams its event log back.
//
// Feature gates and registries are process-wide, upstream exits the process when it gives up,
// and one run's garbage would move the next run's latencies: hence a process for each run.
//
// The parent writes the Job to the child's stdin as a line of JSON, then one more byte to ask
// for a stop. The end of stdin means that the parent has died. The child writes a line of
// JSON for each record to descriptor 3, and an ending last. Its stderr carries logs.
package worker

import (
	"encoding/json"
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

const (
	// marker is the first argument of a worker process. The second is its temporary folder.
	marker    = "--fleetsim-worker"
	dirPrefix = "fleetsim-"
	recordsFD = 3
)

// Job is what a worker is asked to do.
type Job struct {
	// Task is handed to the worker's Handler as it is.
	Task json.RawMessage
	// Shortcuts lets the worker trade memory, and detail in its log, for speed.
	Shortcuts bool
	// MemoryBytes is what the worker may use. Zero means all that is free when it starts.
	MemoryBytes int64
	// Profiles is nil unless they are wanted.
	Profiles *Profiles

	// Verbose and Launched are set by Run.
	Verbose  bool
	Launched time.Time
}

// ending is what the worker's Handler returned.
type ending struct {
	Problems source.Problems `json:",omitempty"`
	Error    string          `json:",omitempty"`
}

// endingPrefix opens the last line. Records open with a brace.
const endingPrefix = "end "
