package footprint

// What a run holds, in bytes, with the little room for garbage that a tight machine gives. To measure one,
// compare the peakMemoryBytes of two runs under GOGC=25.
const (
	// fixedBytes is the control plane with no nodes, and the parent process.
	fixedBytes  = 240 << 20
	nodeBytes   = 90 << 10
	deviceBytes = 5 << 10
	// livePodBytes is a pending or running pod with one claim, and plainPodBytes one with none.
	livePodBytes  = 110 << 10
	plainPodBytes = 40 << 10
	// finishedPodBytes is one of the last finishedKept pods to end, which the cluster still stores.
	finishedPodBytes = 40 << 10
	finishedKept     = 12_500
	// recordBytes is what the timeline and the result keep of every pod.
	recordBytes = 1 << 10
	// manifestFactor is the bytes held for each byte of an object's JSON.
	manifestFactor = 10

	// surePercent is the part of an estimate that no scenario gets below, however plain its objects.
	surePercent = 40
)
