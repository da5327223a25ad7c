package stepping

import (
	"cmp"
	"context"
	"hash/fnv"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// repeatable takes chance and wall time out of a profile.
type repeatable struct {
	framework.Framework
	stepper *Stepper
	// permitTimers holds, by pod UID, the functions that stop a waiting pod's timeouts.
	permitTimers sync.Map
}

// lot is a pod's draw for a node, the same in every run with this seed.
func lot(seed int64, pod uint64, node string) int64 {
	// The finaliser of SplitMix64: FNV alone would rank similar names alike for every pod.
	x := (uint64(seed)*0x9e3779b97f4a7c15 ^ pod) + hash(node)*0xbf58476d1ce4e5b9
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return int64((x ^ x>>31) >> 1)
}

func hash(text string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(text)) // a hash never fails
	return h.Sum64()
}

func (c Config) podHash(pod *corev1.Pod) uint64 {
	name, _ := c.Identify(pod)
	return hash(pod.Namespace + "/" + name)
}

// Sampling, which a profile without scores also gets, keeps the nodes whose filters finish first.
func (*repeatable) PercentageOfNodesToScore() *int32 { return new(int32(100)) }
func (*repeatable) HasScorePlugins() bool            { return true }

// Batched scores expire by the wall clock (pkg/scheduler/framework/runtime/batch.go).
func (*repeatable) GetNodeHint(context.Context, *corev1.Pod, fwk.PodSignature, fwk.CycleState, int64) string {
	return ""
}

func (*repeatable) StoreScheduleResults(context.Context, fwk.PodSignature, string, string, framework.SortedScoredNodes, int64) {
}

// RunPreFilterPlugins leaves out the nodes that have rejected an equal pod and gained nothing since.
func (f *repeatable) RunPreFilterPlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod) (*fwk.PreFilterResult, *fwk.Status, sets.Set[string]) {
	result, status, narrowers := f.Framework.RunPreFilterPlugins(ctx, state, pod)
	if nodes := f.stepper.turn.nodes; nodes != nil && status.IsSuccess() {
		result = result.Merge(&fwk.PreFilterResult{NodeNames: nodes})
	}
	return result, status, narrowers
}

// searchSteps stands in for the DRA filter's ten seconds, without which a claim for one device more
// than a large node has free would be searched for ever. It is of the same order on MIG nodes.
const searchSteps = 500_000

// RunFilterPluginsWithNominatedPods gives the filters a deadline that is counted in steps.
func (f *repeatable) RunFilterPluginsWithNominatedPods(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	return f.Framework.RunFilterPluginsWithNominatedPods(&stepDeadline{Context: ctx}, state, pod, node)
}

// stepDeadline relies on allocateOne in k8s.io/dynamic-resource-allocation/structured/internal,
// which checks its context once in each step.
type stepDeadline struct {
	context.Context
	steps atomic.Int64
}

func (d *stepDeadline) Err() error {
	if d.steps.Add(1) > searchSteps {
		return context.DeadlineExceeded
	}
	return d.Context.Err()
}

// RunScorePlugins breaks ties, which pkg/scheduler/schedule_one.go leaves to the order of the list.
func (f *repeatable) RunScorePlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) ([]fwk.NodePluginScores, *fwk.Status) {
	scores, status := f.Framework.RunScorePlugins(ctx, state, pod, nodes)
	config := f.stepper.config
	drawer := config.podHash(pod)
	for i := range scores {
		scores[i].Randomizer = int(lot(config.Seed, drawer, scores[i].Name))
	}
	return scores, status
}

// RunPlacementScorePlugins returns only the winner, as pkg/scheduler/schedule_one_podgroup.go breaks ties at random.
func (f *repeatable) RunPlacementScorePlugins(ctx context.Context, state fwk.PodGroupCycleState, group fwk.PodGroupInfo, placements []*fwk.PodGroupAssignments) ([]fwk.PlacementPluginScores, *fwk.Status) {
	scores, status := f.Framework.RunPlacementScorePlugins(ctx, state, group, placements)
	if len(scores) == 0 {
		return scores, status
	}
	config := f.stepper.config
	drawer := config.podHash(f.stepper.turn.infos[0].Pod)
	best := slices.MaxFunc(scores, func(a, b fwk.PlacementPluginScores) int {
		return cmp.Or(cmp.Compare(a.TotalScore, b.TotalScore),
			cmp.Compare(lot(config.Seed, drawer, a.Placement.Name), lot(config.Seed, drawer, b.Placement.Name)))
	})
	return []fwk.PlacementPluginScores{best}, status
}

// RunPreBindPreFlights and WillWaitOnPermit keep bindingCycle from announcing the node in the pod's
// status, a write that would come before the batch is released and that nothing here reads.
func (f *repeatable) RunPreBindPreFlights(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	if status := f.Framework.RunPreBindPreFlights(ctx, state, pod, node); !status.IsSuccess() {
		return status
	}
	return fwk.NewStatus(fwk.Skip)
}

func (*repeatable) WillWaitOnPermit(context.Context, *corev1.Pod) bool { return false }

// AddWaitingPod moves the timeouts of pkg/scheduler/framework/runtime/waiting_pods_map.go to the virtual clock.
func (f *repeatable) AddWaitingPod(pod *corev1.Pod, timeouts map[string]time.Duration) {
	never := map[string]time.Duration{}
	var stops []func()
	for _, plugin := range sets.List(sets.KeySet(timeouts)) {
		never[plugin] = math.MaxInt64
		stops = append(stops, f.stepper.config.AfterFunc(timeouts[plugin], func() {
			if waiting := f.GetWaitingPod(pod.UID); waiting != nil && slices.Contains(waiting.GetPendingPlugins(), plugin) {
				f.stepper.bindings.Interrupt(pod.UID)
				waiting.Reject(plugin, "rejected due to timeout after waiting "+timeouts[plugin].String()+" at plugin "+plugin)
			}
		}))
	}
	f.permitTimers.Store(pod.UID, stops)
	f.Framework.AddWaitingPod(pod, never)
}

func (f *repeatable) WaitOnPermit(ctx context.Context, pod *corev1.Pod) *fwk.Status {
	status := f.Framework.WaitOnPermit(ctx, pod)
	if stops, waited := f.permitTimers.LoadAndDelete(pod.UID); waited {
		for _, stop := range stops.([]func()) {
			stop()
		}
	}
	return status
}
