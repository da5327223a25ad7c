package clock

import (
	"container/heap"
	"math"
	"sync"
	"time"
)

// Epoch is the date at which virtual time starts. It lies in the past so that upstream code which
// compares a status time with the wall clock never finds that it has to wait.
var Epoch = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// Virtual stands still until Advance is called. The zero value is ready to use.
type Virtual struct {
	mu      sync.Mutex
	elapsed time.Duration
	timers  timerHeap
	made    uint64
}

type timer struct {
	due    time.Duration
	serial uint64
	fire   func()
	// index is the timer's place in the heap, or -1 once it has left.
	index int
}

func (v *Virtual) Now() time.Time { return Epoch.Add(v.Elapsed()) }

func (*Virtual) Start() {}

func (v *Virtual) Elapsed() time.Duration {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.elapsed
}

// AfterFunc has Advance call f.
func (v *Virtual) AfterFunc(d time.Duration, f func()) (stop func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.made++
	t := &timer{due: v.elapsed + min(max(d, 0), math.MaxInt64-v.elapsed), serial: v.made, fire: f}
	heap.Push(&v.timers, t)
	return func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		if t.index >= 0 {
			heap.Remove(&v.timers, t.index)
		}
	}
}

func (v *Virtual) Pending() int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.timers)
}

// Next says when the earliest timer is due.
func (v *Virtual) Next() (due time.Duration, ok bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.timers) == 0 {
		return 0, false
	}
	return v.timers[0].due, true
}

// Advance moves the clock to a time no later than Next, and fires the timers that were due by then.
func (v *Virtual) Advance(to time.Duration) {
	v.mu.Lock()
	v.elapsed = to
	var due []*timer
	for len(v.timers) > 0 && v.timers[0].due <= to {
		due = append(due, heap.Pop(&v.timers).(*timer))
	}
	v.mu.Unlock()
	for _, t := range due {
		t.fire()
	}
}

type timerHeap []*timer

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool {
	if h[i].due != h[j].due {
		return h[i].due < h[j].due
	}
	return h[i].serial < h[j].serial
}

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *timerHeap) Push(x any) {
	t := x.(*timer)
	t.index = len(*h)
	*h = append(*h, t)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], t.index = nil, -1
	*h = (*h)[:last]
	return t
}
