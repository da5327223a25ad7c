package deviceslices

import (
	"maps"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"
)

// Why a pod was left to upstream's search of the whole fleet.
const (
	ReasonAllocatedClaim   = "allocatedClaim"   // it has allocated claims as well as unallocated ones
	ReasonPendingClaim     = "pendingClaim"     // it shares a claim that its pod group is allocating
	ReasonAllDevices       = "allDevices"       // it asks for all devices, and a pool with counters may be broken
	ReasonExtendedResource = "extendedResource" // its extended resources need more than one plain claim
	ReasonNodeAllocatable  = "nodeAllocatable"  // DRANodeAllocatableResources is on
	ReasonUnknownRequest   = "unknownRequest"   // a class went missing, or a selector is of an unknown kind
	ReasonRefusedChoice    = "refusedChoice"    // the allocator refused the devices chosen, and searched the node
)

// Counters counts the plugin's work. The zero value is ready, and it is safe for concurrent use.
type Counters struct {
	allocatorCalls, memoHits atomic.Int64

	mutex     sync.Mutex
	pods      podSet
	delegated map[string]int64
}

// Stats is a reading of Counters.
type Stats struct {
	// AllocatorCalls is the runs of upstream's allocator for a pod on a node.
	AllocatorCalls int64
	// MemoHits is the times that a node's verdict was remembered from an earlier pod.
	MemoHits int64
	// Delegated is the distinct pods sent to upstream unchanged, by the first reason that each had.
	Delegated map[string]int64
}

// Snapshot returns the counts so far.
func (c *Counters) Snapshot() Stats {
	stats := Stats{AllocatorCalls: c.allocatorCalls.Load(), MemoHits: c.memoHits.Load(), Delegated: map[string]int64{}}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	maps.Copy(stats.Delegated, c.delegated)
	return stats
}

func (c *Counters) delegate(pod types.UID, reason string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if !c.pods.add(pod) {
		return
	}
	if c.delegated == nil {
		c.delegated = map[string]int64{}
	}
	c.delegated[reason]++
}

// podSet tells a pod's first attempt from its later ones. It remembers more pods than a cluster can hold.
type podSet struct{ recent *lru.Cache }

func (s *podSet) add(pod types.UID) (added bool) {
	if s.recent == nil {
		s.recent = lru.New(1 << 18)
	}
	if _, known := s.recent.Get(pod); known {
		return false
	}
	s.recent.Add(pod, nil)
	return true
}
