package podsync_test

import (
	"cmp"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/nodes/internal/podsync"
)

const gi = 1 << 30

var epoch = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// rig plays the virtual clock around an engine. Its pods are in order of name.
type rig struct {
	*podsync.Engine
	now     time.Duration
	pods    map[string]*corev1.Pod
	started map[string]time.Duration
	reports []host.Report
}

func newRig(t *testing.T, config podsync.Config, settings host.Settings) *rig {
	t.Helper()
	r := &rig{pods: map[string]*corev1.Pod{}, started: map[string]time.Duration{}}
	if config.Settings == nil {
		config.Settings = func(string) host.Settings { return settings }
	}
	config.Compare = func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) }
	config.Report = func(report host.Report) { r.reports = append(r.reports, report) }
	config.PodChanged, config.NodeChanged = func(*corev1.Pod) {}, func(string) {}
	config.Node = r.node
	r.Engine = podsync.New(config)
	return r
}

// node has 8 CPUs and room for 20 pods.
func (r *rig) node(name string) (node *corev1.Node, pods []*corev1.Pod) {
	node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelOSStable: "linux"}}}
	node.Status.Allocatable = corev1.ResourceList{"cpu": resource.MustParse("8"), "memory": resource.MustParse("64Gi"), "pods": resource.MustParse("20")}
	for _, pod := range r.pods {
		if pod.Spec.NodeName == name {
			pods = append(pods, pod)
		}
	}
	return node, pods
}

func newPod(name, node string, edits ...func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "default", UID: types.UID(name), Generation: 1},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main", Image: "example.com/free:1"}}},
		Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}}},
	}
	for _, edit := range edits {
		edit(pod)
	}
	return pod
}

// bind hands the pods over in reverse, which must not matter.
func (r *rig) bind(pods ...*corev1.Pod) {
	for _, pod := range slices.Backward(pods) {
		r.pods[pod.Name] = pod
		r.View(pod)
	}
	r.decide()
}

func (r *rig) end(name string) {
	pod := r.pods[name]
	delete(r.pods, name)
	r.Leave(pod.Spec.NodeName, pod.UID)
	r.decide()
}

func (r *rig) decide() {
	r.Decide(epoch.Add(r.now))
	for name := range r.pods {
		if _, seen := r.started[name]; !seen && r.view(name).Progress == nil {
			r.started[name] = r.now
		}
	}
}

func (r *rig) view(name string) podsync.View {
	view, _ := r.View(r.pods[name])
	return view
}

// finish passes time for as long as anything is awaited.
func (r *rig) finish() { r.passAwaited(24 * time.Hour) }

func (r *rig) passAwaited(limit time.Duration) {
	for next, _ := r.Next(); !next.IsZero() && next.Sub(epoch) <= limit; next, _ = r.Next() {
		r.now = next.Sub(epoch)
		r.decide()
	}
}

func (r *rig) passTo(at time.Duration) {
	r.passAwaited(at)
	r.now = at
	r.decide()
}

func (r *rig) reasons() (reasons []string) {
	for _, report := range r.reports {
		if report.Event != nil {
			reasons = append(reasons, report.Event.Reason)
		}
	}
	return reasons
}
