// Package podsync makes the kubelets' decisions about what pods share: a node's pull queue, disk and
// room, and the registry. It reads no clock and makes no request. News gathers in an inbox, and Decide
// takes it in a fixed order, so the outcome does not depend on the order in which it came.
package podsync

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/kubelet/lifecycle"

	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/nodes/internal/podstatus"
)

// Config joins an Engine to a cluster. Its functions must not call back into the Engine.
type Config struct {
	Seed     int64
	Registry host.Registry
	Settings func(node string) host.Settings
	// Node gives a node, or nil, and the pods bound to it.
	Node func(name string) (*corev1.Node, []*corev1.Pod)
	// Claim gives a ResourceClaim, or nil.
	Claim func(namespace, name string) *resourcev1.ResourceClaim
	// Volume finds a PersistentVolumeClaim that is bound.
	Volume func(namespace, name string) (Volume, bool)
	// TrustPlacements takes pods bound by hand as if the scheduler had bound them.
	TrustPlacements bool
	// Compare orders the pods that one Decide takes in.
	Compare func(a, b *corev1.Pod) int
	// AwaitNodeStatus makes the delayed update of a node's images a reason for time to pass.
	AwaitNodeStatus bool
	Report          func(host.Report)
	// PodChanged and NodeChanged say that View, or Images, has a new answer.
	PodChanged  func(*corev1.Pod)
	NodeChanged func(node string)
}

// Engine holds the pods that need more than to be marked Running.
type Engine struct {
	config Config

	mu        sync.Mutex
	now       time.Time
	agenda    agenda
	registry  registry
	machines  map[string]*machine
	residents map[types.UID]*resident
	// awaitingClaims are the pods that may not yet use theirs.
	awaitingClaims map[types.UID]*resident
	// The inbox.
	stopped   map[types.UID]*resident
	seen      map[types.UID]*corev1.Pod
	left      map[types.UID]string
	nodeNews  []func()
	newsTaken bool
	// touched names the nodes on which a resize may now fit.
	touched sets.Set[string]
}

// machine is one node.
type machine struct {
	name      string
	settings  host.Settings
	residents []*resident // in order of arrival
	failed    bool
	disk      disk
	puller    puller
	claims    map[string]*preparedClaim
	random    *rand.Rand
}

// resident is a pod that the engine follows.
type resident struct {
	pod     *corev1.Pod
	machine *machine
	view    View
	// gone is set once the pod is to make no more progress.
	gone               bool
	byHand, unprepared bool
	claims             []string
	startup            startup
	ids                *host.IDs
	said               sets.Set[host.Event]
}

// View is what a pod's status should say.
type View struct {
	// AdmittedAt is when the kubelet took the pod on.
	AdmittedAt time.Time
	// Rejection is set if it did not.
	Rejection *lifecycle.PodAdmitResult
	// Progress is nil once every container has started.
	Progress *podstatus.Progress
	Size     podstatus.Size
}

// New returns an engine with no pods.
func New(config Config) *Engine {
	return &Engine{
		config: config, machines: map[string]*machine{}, residents: map[types.UID]*resident{},
		seen: map[types.UID]*corev1.Pod{}, left: map[types.UID]string{}, touched: sets.New[string](),
		stopped: map[types.UID]*resident{}, awaitingClaims: map[types.UID]*resident{},
	}
}

// Concerns says whether a bound pod needs the engine. Any other can start at once.
func (e *Engine) Concerns(pod *corev1.Pod) bool {
	if pod.Status.Phase == corev1.PodRunning {
		return wasResized(pod)
	}
	return e.usesListedImage(pod) || wantsUserNamespace(pod) || e.hasRootProblem(pod) || e.boundByHand(pod) || e.hasSlowVolume(pod) ||
		hasClaims(pod) && e.config.Settings(pod.Spec.NodeName).Driver != host.Driver{}
}

// View gives the pod's state. If the pod holds news, it goes to the inbox instead, and PodChanged follows Decide.
func (e *Engine) View(pod *corev1.Pod) (view View, decided bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	r := e.residents[pod.UID]
	if r == nil || r.pod.Generation != pod.Generation || r.announced(pod) {
		e.seen[pod.UID] = pod
		return View{}, false
	}
	r.pod = pod
	return r.view, true
}

// Leave says that a pod, followed or not, has ended or gone. It reports whether that is news.
func (e *Engine) Leave(node string, uid types.UID) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.seen, uid)
	if e.residents[uid] == nil && !e.machines[node].hasDeferredResize() {
		return false
	}
	e.left[uid] = node
	return true
}

func (m *machine) hasDeferredResize() bool {
	return m != nil && slices.ContainsFunc(m.residents, func(r *resident) bool { return r.view.Size.Pending != nil })
}

// Recheck says that a node's allocatable resources have changed.
func (e *Engine) Recheck(node string) { e.tell(node, func(*machine) {}) }

// SetFailed stalls a node's downloads, or lets them go on.
func (e *Engine) SetFailed(node string, failed bool) {
	e.tell(node, func(m *machine) { m.failed, e.registry.stale = failed, true })
}

// RemoveNode forgets a node and its disk.
func (e *Engine) RemoveNode(node string) {
	e.tell(node, func(m *machine) {
		for _, r := range slices.Clone(m.residents) {
			e.release(r)
		}
		e.abandonDownloads(m)
		m.disk.collection.cancel()
		m.disk.publication.cancel()
		delete(e.machines, node)
	})
}

// AddNode reports whether a new node has images to publish.
func (e *Engine) AddNode(node string) bool {
	if len(e.config.Registry.Images) == 0 || len(e.config.Settings(node).Preloaded) == 0 {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.nodeNews = append(e.nodeNews, func() { e.machine(node) })
	return true
}

func (e *Engine) tell(node string, news func(*machine)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.nodeNews = append(e.nodeNews, func() {
		if m := e.machines[node]; m != nil {
			news(m)
			e.touched.Insert(node)
		}
	})
}

// Decide brings the engine up to now, and reports whether there was anything to do. What fell due
// earlier comes first, then the pods that left, then what is due now, then the pods that came.
func (e *Engine) Decide(now time.Time) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.newsTaken = len(e.seen)+len(e.left)+len(e.nodeNews)+len(e.stopped) > 0
	e.runUntil(now.Add(-1))
	e.now = now
	for _, news := range e.nodeNews {
		news()
	}
	e.nodeNews = nil
	e.takeLeavers()
	e.unprepareStopped()
	e.runUntil(now)
	for _, pod := range slices.SortedFunc(maps.Values(e.seen), e.config.Compare) {
		e.take(pod)
	}
	clear(e.seen)
	for _, node := range sets.List(e.touched) {
		if m := e.machines[node]; m != nil {
			e.retryResizes(m)
		}
	}
	clear(e.touched)
	e.runUntil(now)
	return e.newsTaken
}

func (e *Engine) runUntil(limit time.Time) {
	for {
		t := e.agenda.all.first()
		// Bandwidth is shared out once for all that happens at one instant.
		if e.registry.stale && (t == nil || t.at.After(e.now)) {
			e.shareBandwidth()
			continue
		}
		if t == nil || t.at.After(limit) {
			return
		}
		do := t.do
		e.now, e.newsTaken, t.do = t.at, true, nil
		do()
	}
}

// Next says when Decide is next needed, and when it next has anything at all to do. Zero means never.
func (e *Engine) Next() (awaited, earliest time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if t := e.agenda.awaited.first(); t != nil {
		awaited = t.at
	}
	if t := e.agenda.all.first(); t != nil {
		earliest = t.at
	}
	return awaited, earliest
}

func (e *Engine) takeLeavers() {
	var leavers []*resident
	for uid, node := range e.left {
		e.touched.Insert(node)
		if r := e.residents[uid]; r != nil {
			leavers = append(leavers, r)
		}
	}
	slices.SortFunc(leavers, func(a, b *resident) int { return e.config.Compare(a.pod, b.pod) })
	for _, r := range leavers {
		e.release(r)
	}
	clear(e.left)
}

func (e *Engine) take(pod *corev1.Pod) {
	defer e.config.PodChanged(pod)
	if r := e.residents[pod.UID]; r != nil {
		e.touched.Insert(pod.Spec.NodeName)
		if r.pod = pod; r.announced(pod) {
			e.actuate(r)
		}
		return
	}
	m := e.machine(pod.Spec.NodeName)
	size := podstatus.AsReported(pod)
	r := &resident{pod: pod, machine: m, view: View{AdmittedAt: e.now, Size: podstatus.Size{Allocated: size, Actual: size}}}
	e.residents[pod.UID], m.residents = r, append(m.residents, r)
	if size != pod {
		e.touched.Insert(m.name)
	}
	if r.byHand = e.boundByHand(pod); pod.Status.Phase != corev1.PodRunning && (!r.byHand || e.admit(r)) {
		e.begin(r)
	}
}

func (e *Engine) halt(r *resident) {
	r.gone, r.startup.parked = true, false
	r.startup.next.cancel()
	delete(e.awaitingClaims, r.pod.UID)
}

func (e *Engine) release(r *resident) {
	m := r.machine
	e.halt(r)
	e.dropClaims(r)
	delete(e.residents, r.pod.UID)
	m.residents = slices.DeleteFunc(m.residents, func(other *resident) bool { return other == r })
	e.releaseImages(r)
}

func (e *Engine) machine(name string) *machine {
	m := e.machines[name]
	if m == nil {
		m = &machine{name: name, settings: e.config.Settings(name), claims: map[string]*preparedClaim{}}
		s := &m.settings
		s.BytesPerSecond = cmp.Or(s.BytesPerSecond, host.DefaultBytesPerSecond)
		s.DiskBytes, s.ParallelPulls = cmp.Or(s.DiskBytes, host.DefaultDiskBytes), cmp.Or(s.ParallelPulls, 1)
		s.IDsPerPod = cmp.Or(s.IDsPerPod, host.DefaultIDsPerPod)
		e.machines[name] = m
		e.preload(m)
	}
	return m
}

func (e *Engine) report(r *resident, report host.Report) {
	report.Node, report.Pod = r.machine.name, r.pod
	e.config.Report(report)
}

// event reports each of a pod's events once, however often a retry repeats it.
func (e *Engine) event(r *resident, kind, reason, format string, args ...any) {
	event := host.Event{Type: kind, Reason: reason, Message: fmt.Sprintf(format, args...)}
	if r.said == nil {
		r.said = sets.New[host.Event]()
	}
	if !r.said.Has(event) {
		r.said.Insert(event)
		e.report(r, host.Report{Event: &event})
	}
}
