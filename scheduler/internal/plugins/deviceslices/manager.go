package deviceslices

import (
	"context"
	"errors"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/dynamic-resource-allocation/structured"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/util/assumecache"

	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/index"
)

// scene is what upstream's plugin is shown in its next PreFilter. Only the scheduling goroutine uses it.
type scene struct {
	pod        types.UID
	view       index.View
	wholeFleet bool // take the allocations from upstream's own tracker
}

// handle gives upstream's plugin a manager of ours.
type handle struct {
	fwk.Handle
	manager fwk.SharedDRAManager
}

func (h handle) SharedDRAManager() fwk.SharedDRAManager { return h.manager }

// manager shows upstream's plugin the scene in place of the cluster, and tells the index what the plugin allocates.
type manager struct {
	fwk.SharedDRAManager
	*Shared
	scene *scene
}

func (m *manager) ResourceSlices() fwk.ResourceSliceLister { return m }

func (m *manager) ListWithDeviceTaintRules() ([]*resourceapi.ResourceSlice, error) {
	return m.scene.view.Slices, nil
}

func (m *manager) ResourceClaims() fwk.ResourceClaimTracker {
	return claimTracker{m.SharedDRAManager.ResourceClaims(), m}
}

type claimTracker struct {
	fwk.ResourceClaimTracker
	*manager
}

// List serves its one caller, which scans all claims for the pod's own (extendeddynamicresources.go).
func (t claimTracker) List() ([]*resourceapi.ResourceClaim, error) {
	return t.index.ExtendedClaims(t.scene.pod)
}

func (t claimTracker) GatherAllocatedState() (*structured.AllocatedState, error) {
	if t.scene.wholeFleet {
		return t.ResourceClaimTracker.GatherAllocatedState()
	}
	return t.scene.view.Allocated(), nil
}

func (t claimTracker) ListAllAllocatedDevices() (sets.Set[structured.DeviceID], error) {
	if t.scene.wholeFleet {
		return t.ResourceClaimTracker.ListAllAllocatedDevices()
	}
	return t.scene.view.Allocated().AllocatedDevices, nil
}

func (t claimTracker) SignalClaimPendingAllocation(uid types.UID, claim *resourceapi.ResourceClaim) error {
	t.pending.Lock()
	defer t.pending.Unlock()
	err := t.ResourceClaimTracker.SignalClaimPendingAllocation(uid, claim)
	if err == nil {
		t.index.Reserved(uid, claim.Status.Allocation)
	}
	return err
}

func (t claimTracker) MaybeRemoveClaimPendingAllocation(uid types.UID, force bool) bool {
	t.pending.Lock()
	defer t.pending.Unlock()
	removed := t.ResourceClaimTracker.MaybeRemoveClaimPendingAllocation(uid, force)
	if removed {
		t.index.Unreserved(uid)
	}
	return removed
}

func (t claimTracker) AssumeClaimAfterAPICall(claim *resourceapi.ResourceClaim) error {
	err := t.ResourceClaimTracker.AssumeClaimAfterAPICall(claim)
	if errors.Is(err, assumecache.ErrNotFound) && claim.Annotations[resourceapi.ExtendedResourceClaimAnnotation] == "true" {
		// The informer is about to see this new claim. Upstream would sleep for a whole second
		// before it looked again (waitForExtendedClaimInAssumeCache in extendeddynamicresources.go).
		_ = wait.PollUntilContextTimeout(context.Background(), time.Millisecond, time.Second, false, func(context.Context) (bool, error) {
			err = t.ResourceClaimTracker.AssumeClaimAfterAPICall(claim)
			return !errors.Is(err, assumecache.ErrNotFound), nil
		})
	}
	if err == nil {
		t.index.Written(claim)
	}
	return err
}
