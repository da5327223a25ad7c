package cluster

import (
	"fmt"
	"slices"
	"sync"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/client-go/util/workqueue"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/watch"
)

// bindingPoll is how often the scheduler looks at binding conditions, always by the wall clock
// (PreBind in pkg/scheduler/framework/plugins/dynamicresources/dynamicresources.go).
const bindingPoll = 5 * time.Second

// attacher plays the part of a driver that attaches allocated cards to their node.
type attacher struct {
	*Cluster
	pods  corelisters.PodLister
	queue workqueue.TypedInterface[types.UID]

	mu sync.Mutex
	// claims are the allocated ones that have binding conditions.
	claims map[types.UID]*resourcev1.ResourceClaim
	timers map[types.UID]func()
}

func (c *Cluster) newAttacher() error {
	if !c.DRA || !c.config.Attaches {
		return nil
	}
	informers := c.Ledger.Informers(c.shared, "attacher")
	a := &attacher{
		Cluster: c, pods: informers.Core().V1().Pods().Lister(),
		queue:  workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[types.UID]{Name: "attacher"}),
		claims: map[types.UID]*resourcev1.ResourceClaim{}, timers: map[types.UID]func(){},
	}
	c.Ledger.AddProbe(a.awaitingPoll)
	go work(c, a.queue, a.attach)
	return watch.Changes(informers.Resource().V1().ResourceClaims().Informer(), a.claimChanged)
}

func (a *attacher) claimChanged(before, after *resourcev1.ResourceClaim) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if after == nil || after.Status.Allocation == nil {
		if before != nil {
			if stop := a.timers[before.UID]; stop != nil {
				stop()
			}
			delete(a.timers, before.UID)
			delete(a.claims, before.UID)
		}
		return
	}
	var delay time.Duration
	for _, device := range after.Status.Allocation.Devices.Results {
		if len(device.BindingConditions) > 0 {
			a.claims[after.UID] = after
		}
		if slices.Contains(device.BindingConditions, gpu.AttachedCondition) {
			delay = max(delay, a.config.HostOf(device.Pool).Driver.Attach)
		}
	}
	if delay > 0 && a.timers[after.UID] == nil {
		if a.config.Virtual {
			delay = (delay + bindingPoll - 1).Truncate(bindingPoll)
		}
		a.timers[after.UID] = a.Clock.AfterFunc(delay, func() { a.queue.Add(after.UID) })
	}
}

func (a *attacher) attach(uid types.UID) error {
	a.mu.Lock()
	known := a.claims[uid]
	a.mu.Unlock()
	if known == nil {
		return nil
	}
	client := a.Admin.ResourceV1().ResourceClaims(known.Namespace)
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		claim, err := client.Get(a.life, known.Name, metav1.GetOptions{})
		if err != nil || claim.UID != uid || claim.Status.Allocation == nil {
			return err
		}
		for _, device := range claim.Status.Allocation.Devices.Results {
			if slices.Contains(device.BindingConditions, gpu.AttachedCondition) && !isReady(claim, device) {
				claim.Status.Devices = append(claim.Status.Devices, resourcev1.AllocatedDeviceStatus{
					Driver: device.Driver, Pool: device.Pool, Device: device.Device, ShareID: (*string)(device.ShareID),
					Conditions: []metav1.Condition{{
						Type: gpu.AttachedCondition, Status: metav1.ConditionTrue, Reason: "Attached", LastTransitionTime: metav1.NewTime(a.Clock.Now()),
					}},
				})
			}
		}
		_, err = client.UpdateStatus(a.life, claim, metav1.UpdateOptions{})
		return err
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("attaching the devices of claim %s/%s: %w", known.Namespace, known.Name, err)
	}
	return nil
}

func isReady(claim *resourcev1.ResourceClaim, device resourcev1.DeviceRequestAllocationResult) bool {
	return len(device.BindingConditions) == 0 || slices.ContainsFunc(claim.Status.Devices, func(status resourcev1.AllocatedDeviceStatus) bool {
		unmet := func(condition string) bool { return !meta.IsStatusConditionTrue(status.Conditions, condition) }
		sameShare := status.ShareID == nil || device.ShareID != nil && *status.ShareID == string(*device.ShareID)
		return status.Driver == device.Driver && status.Pool == device.Pool && status.Device == device.Device && sameShare &&
			!slices.ContainsFunc(device.BindingConditions, unmet)
	})
}

// awaitingPoll keeps the cluster busy until the scheduler has noticed that a pod's devices are ready.
func (a *attacher) awaitingPoll() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	unbound, unready := sets.New[types.UID](), sets.New[types.UID]()
	for _, claim := range a.claims {
		waits := slices.ContainsFunc(claim.Status.Allocation.Devices.Results, func(d resourcev1.DeviceRequestAllocationResult) bool { return !isReady(claim, d) })
		for _, consumer := range claim.Status.ReservedFor {
			if waits {
				unready.Insert(consumer.UID)
			} else if pod, err := a.pods.Pods(claim.Namespace).Get(consumer.Name); err == nil && pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && pod.UID == consumer.UID {
				unbound.Insert(pod.UID)
			}
		}
	}
	if unready.IsSuperset(unbound) {
		return ""
	}
	return "the scheduler has yet to see that devices are attached"
}

// work drains a named queue, which the ledger follows, until the cluster stops.
func work[T comparable](c *Cluster, queue workqueue.TypedInterface[T], do func(T) error) {
	go func() {
		<-c.life.Done()
		queue.ShutDown()
	}()
	for item, over := queue.Get(); !over; item, over = queue.Get() {
		if err := do(item); err != nil && c.life.Err() == nil {
			c.Ledger.Fail(err)
		}
		queue.Done(item)
	}
}
