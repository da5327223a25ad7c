package stepping

import (
	"cmp"
	"container/heap"
	"slices"

	"github.com/fvbommel/sortorder"
	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
)

// rank is a pod's place in the queue. A pod keeps it when it fails, where upstream sends it to the back.
type rank struct {
	priority        int32
	order           int64
	namespace, name string
}

func identify(identify func(*corev1.Pod) (string, int64), pod *corev1.Pod) rank {
	name, order := identify(pod)
	return rank{corev1helpers.PodPriority(pod), order, pod.Namespace, name}
}

func (r rank) compare(other rank) int {
	return cmp.Or(cmp.Compare(other.priority, r.priority), cmp.Compare(r.order, other.order),
		cmp.Compare(r.namespace, other.namespace), sortorder.NaturalCompare(r.name, other.name))
}

func (q *podQueue) inOrder(entries []*entry) []*entry {
	slices.SortFunc(entries, func(a, b *entry) int { return identify(q.identify, a.pod).compare(identify(q.identify, b.pod)) })
	return entries
}

type ranked interface {
	rank() rank
	// position is where the heap keeps the item's index.
	position() *int
}

// orderedHeap yields its items by rank, and can remove any of them.
type orderedHeap[T ranked] []T

func (h *orderedHeap[T]) add(item T)    { heap.Push(h, item) }
func (h *orderedHeap[T]) remove(item T) { heap.Remove(h, *item.position()) }
func (h *orderedHeap[T]) fix(item T)    { heap.Fix(h, *item.position()) }

func (h orderedHeap[T]) Len() int           { return len(h) }
func (h orderedHeap[T]) Less(i, j int) bool { return h[i].rank().compare(h[j].rank()) < 0 }

func (h orderedHeap[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	*h[i].position(), *h[j].position() = i, j
}

func (h *orderedHeap[T]) Push(item any) {
	*item.(T).position() = len(*h)
	*h = append(*h, item.(T))
}

func (h *orderedHeap[T]) Pop() any {
	last := len(*h) - 1
	item := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return item
}
