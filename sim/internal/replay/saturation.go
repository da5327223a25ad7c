package replay

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	probePeriod = 10 * time.Millisecond
	// A wake-up later than this waited for a CPU. Timers on an idle machine are about 1 ms late.
	lateWakeUp = 4 * time.Millisecond
	// The machine counts as saturated from either share, over at least minProbes.
	busyShare, lateShare = 0.8, 0.1
	minProbes            = 5
)

// saturationMeter watches the CPUs while pod creates are open. Its own share of them shows load
// from this process, and late wake-ups show load from any other as well.
type saturationMeter struct {
	open, opened atomic.Int64

	mu           sync.Mutex
	probes, late int
	wall, cpu    time.Duration
}

func startSaturationMeter(ctx context.Context) *saturationMeter {
	m := &saturationMeter{}
	go func() {
		for ctx.Err() == nil {
			opened, active, began, cpu := m.opened.Load(), m.open.Load() > 0, time.Now(), cpuTime()
			<-time.After(probePeriod)
			if active || m.opened.Load() != opened {
				m.record(time.Since(began), cpuTime()-cpu)
			}
		}
	}()
	return m
}

// request notes an open request, until done is called.
func (m *saturationMeter) request() (done func()) {
	m.open.Add(1)
	m.opened.Add(1)
	return func() { m.open.Add(-1) }
}

func (m *saturationMeter) record(wall, cpu time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.probes++
	m.wall += wall
	m.cpu += cpu
	if wall > probePeriod+lateWakeUp {
		m.late++
	}
}

// verdict is the finding, or "" if the machine had room.
func (m *saturationMeter) verdict() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.probes < minProbes {
		return ""
	}
	cpus := runtime.GOMAXPROCS(0)
	busy, late := m.cpu.Seconds()/m.wall.Seconds()/float64(cpus), float64(m.late)/float64(m.probes)
	if busy < busyShare && late < lateShare {
		return ""
	}
	return fmt.Sprintf("the machine was saturated while pods were submitted (this run used %.0f%% of %d CPUs, and %.0f%% of timer wake-ups came late), "+
		"so the latencies include queueing for a CPU; pace the workload with a lower arrival.rate to measure admission alone", 100*busy, cpus, 100*late)
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	// It fails only for an unknown first argument.
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
