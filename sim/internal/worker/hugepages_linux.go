package worker

import (
	"runtime"
	"syscall"
)

// hugeHeapBytes is address space, not memory: none of it is touched here.
const hugeHeapBytes = 2 << 30

// adviseHugePages asks for huge pages under the heap that the run will grow into. Many kernels give
// them only on request, Go makes none, and API objects cost much time in page faults and TLB misses.
func adviseHugePages(memoryBytes int64) {
	if memoryBytes < 2*hugeHeapBytes {
		return
	}
	// It is only advice, so a failure changes nothing.
	_ = syscall.Madvise(make([]byte, hugeHeapBytes), syscall.MADV_HUGEPAGE)
	runtime.GC()
}
