package podsync

import (
	"container/heap"
	"time"
)

// task is something to do at a time.
type task struct {
	at     time.Time
	serial uint64
	do     func() // nil once done or cancelled
}

func (t *task) cancel() {
	if t != nil {
		t.do = nil
	}
}

// agenda orders tasks by time, and then as they were added. Only an awaited task is a reason for time
// to pass. The others, such as a retry that must fail, are done when time has passed for another reason.
type agenda struct {
	all, awaited taskHeap
	made         uint64
}

func (a *agenda) add(at time.Time, awaited bool, do func()) *task {
	a.made++
	t := &task{at: at, serial: a.made, do: do}
	heap.Push(&a.all, t)
	if awaited {
		a.await(t)
	}
	return t
}

func (a *agenda) await(t *task) {
	if t != nil && t.do != nil {
		heap.Push(&a.awaited, t)
	}
}

type taskHeap []*task

// first returns the earliest task that is still to do, or nil.
func (h *taskHeap) first() *task {
	for len(*h) > 0 {
		if t := (*h)[0]; t.do != nil {
			return t
		}
		heap.Pop(h)
	}
	return nil
}

func (h *taskHeap) Len() int { return len(*h) }

func (h *taskHeap) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	return a.at.Before(b.at) || a.at.Equal(b.at) && a.serial < b.serial
}

func (h *taskHeap) Swap(i, j int) { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }

func (h *taskHeap) Push(t any) { *h = append(*h, t.(*task)) }

func (h *taskHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return t
}
