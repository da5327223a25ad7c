// Package fleet builds a scenario's nodes and does to them what its events ask.
package fleet

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/pkg/controller"
	"k8s.io/utils/ptr"

	"github.com/fleetsim/fleetsim/nodes"
	"github.com/fleetsim/fleetsim/sim/internal/cluster"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
)

// Fleet is the nodes of one run. Only Blame may be called while another method is running.
type Fleet struct {
	cluster  *cluster.Cluster
	scenario *scenario.Scenario
	// settle lets the cluster take in a change, as far as the clock allows.
	settle func(context.Context) error
	pods   cache.Indexer
	slices cache.Indexer

	sizes map[string]int
	// gaps are the nodes that were removed, until their pool is scaled to take them in again.
	gaps   map[string]bool
	faults int
	drains drains
	rules  map[string]map[rule]bool

	// mu guards what Blame reads: the fault behind each node's state, and the taints in force.
	mu                       sync.Mutex
	failed, drained, removed map[string]int
	taints                   map[string][]cardTaint
}

const sliceNodeIndex = "fleetsim.io/node"

// New returns a fleet with no nodes yet. Retry is called when a blocked drain may get further.
func New(c *cluster.Cluster, s *scenario.Scenario, settle func(context.Context) error, retry func()) (*Fleet, error) {
	f := &Fleet{
		cluster: c, scenario: s, settle: settle, sizes: map[string]int{}, gaps: map[string]bool{}, rules: map[string]map[rule]bool{},
		failed: map[string]int{}, drained: map[string]int{}, removed: map[string]int{}, taints: map[string][]cardTaint{},
	}
	pods := c.Informers.Core().V1().Pods().Informer()
	f.pods = pods.GetIndexer()
	if err := controller.AddPodNodeNameIndexer(pods); err != nil {
		return nil, err
	}
	if c.DRA {
		slices := c.Informers.Resource().V1().ResourceSlices().Informer()
		f.slices = slices.GetIndexer()
		err := slices.AddIndexers(cache.Indexers{sliceNodeIndex: func(obj any) ([]string, error) {
			return []string{ptr.Deref(obj.(*resourcev1.ResourceSlice).Spec.NodeName, "")}, nil
		}})
		if err != nil {
			return nil, err
		}
	}
	return f, f.watchBudgets(retry)
}

// Build creates the nodes that exist at the start.
func (f *Fleet) Build(ctx context.Context) error {
	for _, pool := range f.scenario.Fleet {
		f.sizes[pool.Name] = pool.Count
	}
	return Create(ctx, f.cluster.Admin, f.scenario.Nodes())
}

// Create registers nodes and publishes their slices.
func Create(ctx context.Context, client kubernetes.Interface, wanted []scenario.Node) error {
	const clients = 8
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(clients)
	for _, node := range wanted {
		group.Go(func() error {
			if err := createNode(ctx, client, node); err != nil {
				return fmt.Errorf("creating node %s: %w", node.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// Object is the Node that a scenario's node registers as.
func Object(node scenario.Node) *corev1.Node {
	pool := nodes.Pool{Name: node.Pool, CPU: node.CPU, Memory: node.Memory, Pods: node.Pods, Labels: node.Labels, Taints: node.Taints, GPU: node.GPU}
	return pool.Node(node.Name)
}

func createNode(ctx context.Context, client kubernetes.Interface, node scenario.Node) error {
	stored, err := client.CoreV1().Nodes().Create(ctx, Object(node), metav1.CreateOptions{})
	if err != nil || node.GPU == nil {
		return err
	}
	for _, slice := range node.GPU.Slices(node.Name) {
		slice.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: stored.Name, UID: stored.UID, Controller: ptr.To(true)}}
		// Decoding the echo of a slice would cost as much as storing it.
		if err := client.ResourceV1().RESTClient().Post().Resource("resourceslices").Body(slice).Do(ctx).Error(); err != nil {
			return err
		}
	}
	return nil
}

// Act carries out an event on nodes or devices, and describes what it did.
// An action with no Detail found nothing to act on.
func (f *Fleet) Act(ctx context.Context, e *scenario.Event) (action event.Action, err error) {
	action.Kind = string(e.Kind)
	switch e.Kind {
	case scenario.TaintDevices:
		err = f.taint(ctx, e.TaintDevices, &action)
	case scenario.UntaintDevices:
		err = f.untaint(ctx, e.UntaintDevices, &action)
	case scenario.FailNodes:
		err = f.fail(ctx, e.FailNodes, &action)
	case scenario.DrainNodes:
		err = f.drain(ctx, e.DrainNodes, &action)
	case scenario.RecoverNodes:
		err = f.recover(ctx, e.RecoverNodes, &action)
	case scenario.ScaleFleet:
		err = f.scale(ctx, e.ScaleFleet, &action)
	default:
		err = fmt.Errorf("%s is not an action on the fleet", e.Kind)
	}
	return action, err
}

// fault numbers the action as a fault, once.
func (f *Fleet) fault(action *event.Action) int {
	if action.Fault == 0 {
		f.faults++
		action.Fault = f.faults
	}
	return action.Fault
}

func indexed[T any](indexer cache.Indexer, index, key string) (found []*T) {
	if indexer == nil {
		return nil
	}
	// The only error is for an index that does not exist.
	objects, _ := indexer.ByIndex(index, key)
	for _, object := range objects {
		found = append(found, object.(*T))
	}
	return found
}

func (f *Fleet) podsOn(node string) []*corev1.Pod {
	return indexed[corev1.Pod](f.pods, controller.PodNodeNameKeyIndex, node)
}

func (f *Fleet) slicesOf(node string) []*resourcev1.ResourceSlice {
	return indexed[resourcev1.ResourceSlice](f.slices, sliceNodeIndex, node)
}
