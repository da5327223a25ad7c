package worker

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/fleetsim/fleetsim/sim/internal/machine"
)

// gcShortcut is the tuning's name among a result's shortcuts.
const gcShortcut = "gcTuning"

// The collector leaves room for garbage of three times the live heap, kept between the two headrooms
// and then between the two percentages. Room in proportion keeps its cost per pod level as fleets grow.
const (
	minHeadroomBytes = 1 << 30
	maxHeadroomBytes = 3 << 30
	maxGCPercent     = 400
	minGCPercent     = 60
)

func gcPercent(liveBytes uint64) int {
	headroom := min(max(liveBytes*3, minHeadroomBytes), maxHeadroomBytes)
	return int(min(max(100*headroom/max(liveBytes, 1), minGCPercent), maxGCPercent))
}

// outsideHeapBytes is the program's code and the parent process, which Go's limit does not count.
const outsideHeapBytes = 160 << 20

// heapLimit leaves a tenth for the collector to overshoot by. It is never too low to boot in.
func heapLimit(memoryBytes int64) int64 {
	return max((memoryBytes-outsideHeapBytes)/10*9, outsideHeapBytes)
}

// limitMemory makes the room for garbage yield before memory runs out. It returns the bytes that
// the worker may use, or zero if that is not known.
func limitMemory(memoryBytes int64) (int64, error) {
	if memoryBytes == 0 {
		memory, err := machine.ReadMemory()
		if memory.Total == 0 {
			return 0, err
		}
		memoryBytes = memory.Free
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(heapLimit(memoryBytes))
	}
	return memoryBytes, nil
}

// tuneGC sets GOGC anew after each collection, and reports false if the user has tuned the collector.
func tuneGC(memoryBytes int64) bool {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return false
	}
	adviseHugePages(memoryBytes)
	retune(struct{}{})
	return true
}

func retune(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	// Nothing refers to this object, so its cleanup runs after the next collection.
	runtime.AddCleanup(new(*byte), retune, struct{}{})
}
