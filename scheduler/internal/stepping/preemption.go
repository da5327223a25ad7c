package stepping

import (
	"cmp"
	"context"
	"math"

	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/defaultpreemption"
	"k8s.io/kubernetes/pkg/scheduler/framework/preemption"
)

func makeRepeatable(plugin *defaultpreemption.DefaultPreemption, config Config) {
	plugin.Evaluator.Interface = everyCandidate{plugin.Evaluator.Interface, config}
	plugin.MoreImportantPod = func(a, b *corev1.Pod) bool {
		return cmp.Or(
			cmp.Compare(corev1helpers.PodPriority(b), corev1helpers.PodPriority(a)),
			cmp.Compare(startTime(a), startTime(b)),
			identify(config.Identify, a).compare(identify(config.Identify, b)),
		) < 0
	}
}

// startTime puts a pod that has not started last, where pkg/scheduler/util/utils.go reads the wall clock.
func startTime(pod *corev1.Pod) int64 {
	if pod.Status.StartTime == nil {
		return math.MaxInt64
	}
	return pod.Status.StartTime.Unix()
}

// everyCandidate considers all nodes, where upstream samples them from a random offset.
type everyCandidate struct {
	preemption.Interface
	config Config
}

func (everyCandidate) GetOffsetAndNumCandidates(nodes int32) (offset, candidates int32) {
	return 0, nodes
}

// OrderedScoreFuncs ranks nodes as pickOneNodeForPreemption in pkg/scheduler/framework/preemption/preemption.go
// does, and then by lot instead of map order. Upstream's list cannot be added to, only replaced.
// A node's victims come most important first.
func (e everyCandidate) OrderedScoreFuncs(_ context.Context, victims map[string]*extenderv1.Victims) []func(node string) int64 {
	return []func(string) int64{
		func(node string) int64 { return -victims[node].NumPDBViolations },
		func(node string) int64 { return -int64(corev1helpers.PodPriority(victims[node].Pods[0])) },
		func(node string) (loss int64) {
			for _, pod := range victims[node].Pods {
				loss -= int64(corev1helpers.PodPriority(pod)) - math.MinInt32
			}
			return loss
		},
		func(node string) int64 { return -int64(len(victims[node].Pods)) },
		func(node string) int64 { return startTime(victims[node].Pods[0]) },
		func(node string) int64 { return lot(e.config.Seed, e.config.podHash(victims[node].Pods[0]), node) },
	}
}
