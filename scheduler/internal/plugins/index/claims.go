package index

import (
	"maps"
	"sync"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/cache"
)

// claims follows allocations through their three stages: reserved by the scheduler, written to the
// API server, and seen by the informer. Each stage starts before the last one ends.
type claims struct {
	changes *changes[resourceapi.ResourceClaim]

	mutex  sync.Mutex
	events []claimEvent // since the last sync

	reserved map[types.UID]*resourceapi.AllocationResult
	written  map[string]*resourceapi.ResourceClaim
	counted  map[string]*resourceapi.AllocationResult // of the written or seen claim, whichever is newer
}

// claimEvent is a written claim, or else the start or end of a reservation.
type claimEvent struct {
	written    *resourceapi.ResourceClaim
	uid        types.UID
	allocation *resourceapi.AllocationResult
}

func followClaims(informer cache.SharedIndexInformer) (*claims, error) {
	changes, err := follow(informer, func(claim *resourceapi.ResourceClaim) []string {
		if claim.Annotations[resourceapi.ExtendedResourceClaimAnnotation] == "true" {
			if owner := metav1.GetControllerOfNoCopy(claim); owner != nil {
				return []string{string(owner.UID)}
			}
		}
		return nil
	})
	return &claims{
		changes:  changes,
		reserved: map[types.UID]*resourceapi.AllocationResult{},
		written:  map[string]*resourceapi.ResourceClaim{},
		counted:  map[string]*resourceapi.AllocationResult{},
	}, err
}

// ExtendedClaims returns the claims that the scheduler made for a pod's extended resources.
func (c *claims) ExtendedClaims(pod types.UID) ([]*resourceapi.ResourceClaim, error) {
	objects, err := c.changes.store.ByIndex(c.changes.indexName, string(pod))
	var found []*resourceapi.ResourceClaim
	for _, object := range objects {
		found = append(found, object.(*resourceapi.ResourceClaim))
	}
	return found, err
}

// Reserved notes an allocation that is not written yet. Any goroutine may call it.
func (c *claims) Reserved(claim types.UID, allocation *resourceapi.AllocationResult) {
	c.add(claimEvent{uid: claim, allocation: allocation})
}

// Unreserved ends a reservation. Any goroutine may call it.
func (c *claims) Unreserved(claim types.UID) { c.add(claimEvent{uid: claim}) }

// Written notes a claim as the API server returned it. The informer must have seen some version of it.
// Any goroutine may call it.
func (c *claims) Written(claim *resourceapi.ResourceClaim) { c.add(claimEvent{written: claim}) }

func (c *claims) add(event claimEvent) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.events = append(c.events, event)
}

// sync takes the events before it reads the store, so an allocation whose reservation has ended is in one or the other.
func (c *claims) sync(hold func(allocation *resourceapi.AllocationResult, change int)) {
	c.mutex.Lock()
	events := c.events
	c.events = nil
	c.mutex.Unlock()

	// Adding before removing leaves a pool untouched when an allocation only moves on a stage.
	var ended []*resourceapi.AllocationResult
	for _, event := range events {
		switch {
		case event.written != nil:
			key := cache.MetaObjectToName(event.written).String()
			if !newer(c.written[key], event.written) {
				c.written[key] = event.written
			}
			c.changes.note(event.written)
		case event.allocation == nil:
			ended = append(ended, c.reserved[event.uid])
			delete(c.reserved, event.uid)
		case c.reserved[event.uid] == nil:
			c.reserved[event.uid] = event.allocation
			hold(event.allocation, +1)
		}
	}
	for key, claim := range c.changes.drain(maps.Keys(c.counted)) {
		if claim != nil && newer(c.written[key], claim) {
			claim = c.written[key]
		} else {
			delete(c.written, key)
		}
		ended = append(ended, c.counted[key])
		delete(c.counted, key)
		if claim != nil && claim.Status.Allocation != nil {
			c.counted[key] = claim.Status.Allocation
			hold(claim.Status.Allocation, +1)
		}
	}
	for _, allocation := range ended {
		if allocation != nil {
			hold(allocation, -1)
		}
	}
}

func newer(a, b *resourceapi.ResourceClaim) bool {
	if a == nil {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return err == nil && order > 0
}
