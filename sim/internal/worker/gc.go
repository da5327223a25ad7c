package worker

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// gcShortcut is the tuning's name among a result's shortcuts.
const gcShortcut = "gcTuning"

// The collector leaves room for garbage of one and a half times the live heap, kept between the two
// headrooms and then between the two percentages.
const (
	minHeadroomBytes = 1 << 30
	maxHeadroomBytes = 3 << 30
	maxGCPercent     = 400
	minGCPercent     = 60
)

func gcPercent(liveBytes uint64) int {
	headroom := min(max(liveBytes*3/2, minHeadroomBytes), maxHeadroomBytes)
	return int(min(max(100*headroom/max(liveBytes, 1), minGCPercent), maxGCPercent))
}

// tuneGC sets GOGC anew after each collection, and reports false if the user has tuned the collector.
func tuneGC() bool {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return false
	}
	adviseHugePages()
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
