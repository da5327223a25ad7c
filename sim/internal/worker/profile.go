package worker

import (
	"bytes"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
)

// Profiles are the files that a worker writes its profiles to.
type Profiles struct {
	// Launch is the CPU before time zero, and CPU the rest. On a large fleet the first would drown the second.
	Launch, CPU string
	Heap        string
}

type profiler struct {
	files       Profiles
	launch, cpu bytes.Buffer
	// endLaunch acts once, and gives the same error each time.
	endLaunch func() error
}

func startProfiler(files Profiles) (*profiler, error) {
	p := &profiler{files: files}
	p.endLaunch = sync.OnceValue(func() error {
		pprof.StopCPUProfile()
		return pprof.StartCPUProfile(&p.cpu)
	})
	return p, pprof.StartCPUProfile(&p.launch)
}

func (p *profiler) write() error {
	// A run that was stopped early never reached time zero.
	if err := p.endLaunch(); err != nil {
		return err
	}
	pprof.StopCPUProfile()
	// The handler leaves its cluster running, so the profile shows what that holds.
	runtime.GC()
	var heap bytes.Buffer
	if err := pprof.WriteHeapProfile(&heap); err != nil {
		return err
	}
	if err := os.WriteFile(p.files.Launch, p.launch.Bytes(), 0o666); err != nil {
		return err
	}
	if err := os.WriteFile(p.files.CPU, p.cpu.Bytes(), 0o666); err != nil {
		return err
	}
	return os.WriteFile(p.files.Heap, heap.Bytes(), 0o666)
}
