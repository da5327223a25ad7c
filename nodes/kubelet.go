package nodes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/nodes/internal/podsync"
)

const (
	kubeletWorkers = 16
	writeAttempts  = 5
)

// Clock is real or virtual time. The functions given to AfterFunc only enqueue work.
type Clock interface {
	Now() time.Time
	AfterFunc(d time.Duration, f func()) (stop func())
}

// KubeletConfig configures NewKubelet.
type KubeletConfig struct {
	Client kubernetes.Interface
	// Informers supplies pods and nodes. The caller starts it, after NewKubelet.
	Informers informers.SharedInformerFactory
	Clock     Clock
	// LeavesAlone, if set, names the nodes whose pods something else looks after.
	LeavesAlone func(*corev1.Node) bool
	// OnError hears of writes that keep failing, and of ErrBadDuration. It may be called
	// concurrently. If it is nil, errors are logged.
	OnError func(error)

	// Seed fixes the choice of user ID blocks.
	Seed     int64
	Registry host.Registry
	// Settings describes a node. If it is nil, all have the defaults.
	Settings func(node string) host.Settings
	// DRA says that the server has ResourceClaims.
	DRA bool
	// Volumes says that pods may have PersistentVolumeClaims.
	Volumes bool
	// TrustPlacements spares pods bound by hand the kubelet's admission, and the check of their claims.
	TrustPlacements bool
	// Order, if set, makes runs repeat: pods that compete wait for Decide, which takes them in this order.
	Order func(a, b *corev1.Pod) int
	// OnReport, if set, hears what the kubelets do. It must not call the Kubelet.
	OnReport func(host.Report)
	// RecordEvents stores the reports' events as Event objects.
	RecordEvents bool
}

// Kubelet plays the kubelets of all nodes. All its work passes through informer handlers,
// the workqueue named "kubelet" and Clock timers, so that whoever watches those knows when it is idle.
type Kubelet struct {
	client      kubernetes.Interface
	pods        corelisters.PodLister
	nodes       corelisters.NodeLister
	clock       Clock
	onError     func(error)
	leavesAlone func(*corev1.Node) bool
	queue       workqueue.TypedInterface[cache.ObjectName]
	ips         podIPs
	engine      *podsync.Engine
	events      record.EventBroadcaster // nil unless events are stored
	stepped     bool

	deciding sync.Mutex
	decision alarm
	chore    *time.Timer

	mu       sync.Mutex
	machines map[string]*machine
	runs     map[cache.ObjectName]*podRun
}

// machine is what a node's pods have in common. It exists while it has pods or has failed.
type machine struct {
	failed bool
	pods   sets.Set[cache.ObjectName]
}

// NewKubelet registers the kubelet's handlers. Nothing is written until Run.
func NewKubelet(config KubeletConfig) (*Kubelet, error) {
	if config.Client == nil || config.Informers == nil || config.Clock == nil {
		return nil, errors.New("making the kubelet: Client, Informers and Clock are required")
	}
	pods, nodes := config.Informers.Core().V1().Pods(), config.Informers.Core().V1().Nodes()
	k := &Kubelet{
		client:      config.Client,
		pods:        pods.Lister(),
		nodes:       nodes.Lister(),
		clock:       config.Clock,
		onError:     config.OnError,
		leavesAlone: config.LeavesAlone,
		queue:       workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[cache.ObjectName]{Name: "kubelet"}),
		machines:    map[string]*machine{},
		runs:        map[cache.ObjectName]*podRun{},
	}
	if k.onError == nil {
		k.onError = func(err error) { klog.Background().Error(err, "Kubelet model") }
	}
	claimsErr := k.newEngine(config)
	_, podsErr := pods.Informer().AddEventHandler(onChange(k.podChanged))
	_, nodesErr := nodes.Informer().AddEventHandler(onChange(k.nodeChanged))
	if err := errors.Join(claimsErr, podsErr, nodesErr); err != nil {
		k.queue.ShutDown()
		k.stopEngine()
		return nil, fmt.Errorf("registering the kubelet's handlers: %w", err)
	}
	return k, nil
}

// Run works until ctx ends, and leaves no timer behind.
func (k *Kubelet) Run(ctx context.Context) {
	var workers sync.WaitGroup
	for range kubeletWorkers {
		workers.Go(func() {
			for k.work(ctx) {
			}
		})
	}
	<-ctx.Done()
	k.queue.ShutDown()
	workers.Wait()
	k.stopEngine()

	k.mu.Lock()
	defer k.mu.Unlock()
	for _, run := range k.runs {
		run.alarm.cancel()
	}
}

// Fail freezes a node: none of its pods starts, ends or is removed until Recover.
func (k *Kubelet) Fail(node string) { k.setFailed(node, true) }

// Recover does all that fell due during the failure, and makes the node's pods Ready again.
func (k *Kubelet) Recover(node string) { k.setFailed(node, false) }

func (k *Kubelet) setFailed(node string, failed bool) {
	k.editMachine(node, true, func(m *machine) { m.failed = failed })
	k.engine.SetFailed(node, failed)
	k.askForDecision()
	k.queue.Add(cache.ObjectName{Name: node})
}

func (k *Kubelet) work(ctx context.Context) bool {
	key, shutDown := k.queue.Get()
	if shutDown {
		return false
	}
	defer k.queue.Done(key)
	var err error
	for range writeAttempts {
		switch {
		case key == decisionKey:
			k.Decide()
		case key.Namespace == "":
			err = k.publishImages(ctx, key.Name)
		default:
			err = k.sync(ctx, key)
		}
		// After a conflict or a deletion, the watch event that must follow brings the pod back here.
		if err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) || ctx.Err() != nil {
			return ctx.Err() == nil
		}
	}
	k.onError(fmt.Errorf("the kubelet cannot update %s: %w", key, err))
	return true
}

// onChange adapts a function that gets nil for the state before a creation or after a deletion.
func onChange[T any](changed func(before, after *T)) cache.ResourceEventHandler {
	typed := func(obj any) *T {
		if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = tombstone.Obj
		}
		t, _ := obj.(*T)
		return t
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { changed(nil, typed(obj)) },
		UpdateFunc: func(before, after any) { changed(typed(before), typed(after)) },
		DeleteFunc: func(obj any) { changed(typed(obj), nil) },
	}
}

func (k *Kubelet) podChanged(before, after *corev1.Pod) {
	var key cache.ObjectName
	var from, to string
	if before != nil {
		key, from = cache.MetaObjectToName(before), before.Spec.NodeName
	}
	if after != nil {
		key, to = cache.MetaObjectToName(after), after.Spec.NodeName
	}
	if from != to && from != "" {
		k.editMachine(from, false, func(m *machine) { m.pods.Delete(key) })
	}
	if from != to && to != "" {
		k.editMachine(to, false, func(m *machine) { m.pods.Insert(key) })
	}
	if from != "" || to != "" {
		k.queue.Add(key)
	}
}

func (k *Kubelet) nodeChanged(before, after *corev1.Node) {
	switch {
	case after == nil && before != nil:
		k.engine.RemoveNode(before.Name)
		k.Recover(before.Name) // a later node of this name is another machine
	case after != nil && (before == nil || hostIP(before) != hostIP(after)):
		k.editMachine(after.Name, true, func(*machine) {})
		if before == nil && k.engine.AddNode(after.Name) {
			k.askForDecision()
		}
	case after != nil && !maps.EqualFunc(before.Status.Allocatable, after.Status.Allocatable, resource.Quantity.Equal):
		k.engine.Recheck(after.Name)
		k.askForDecision()
	}
}

// editMachine changes a node's state, and with resync looks at each of its pods again.
func (k *Kubelet) editMachine(node string, resync bool, edit func(*machine)) {
	k.mu.Lock()
	m := k.machines[node]
	if m == nil {
		m = &machine{pods: sets.New[cache.ObjectName]()}
		k.machines[node] = m
	}
	edit(m)
	if !m.failed && m.pods.Len() == 0 {
		delete(k.machines, node)
	}
	var pods []cache.ObjectName
	if resync {
		pods = m.pods.UnsortedList()
	}
	k.mu.Unlock()
	for _, key := range pods {
		k.queue.Add(key)
	}
}

// Failed says whether a node is between Fail and Recover.
func (k *Kubelet) Failed(node string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	m := k.machines[node]
	return m != nil && m.failed
}
