package audit_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/audit"
)

type (
	claim  = resourcev1.ResourceClaim
	result = resourcev1.DeviceRequestAllocationResult
)

const (
	small0 = "mig/gpu-0-mig-1g5gb-19-0"
	small1 = "mig/gpu-0-mig-1g5gb-19-1"
	large  = "mig/gpu-0-mig-4g20gb-5-0"
	away   = "mig/gpu-1-mig-1g5gb-19-0" // on the other card

	parentUUID = "gpu.nvidia.com/parentUUID"
	pcieRoot   = "resource.kubernetes.io/pcieRoot"
)

func migSlices() []*resourcev1.ResourceSlice {
	return gpu.Spec{Model: "A100-40GB", Count: 2, Mode: gpu.MIG}.Slices("mig")
}

func newAudit(t *testing.T) *audit.Audit {
	a := audit.New()
	published := append(migSlices(),
		gpu.Spec{Model: "L4", Count: 4}.Slices("whole")[0],
		gpu.Spec{Model: "A100-80GB", Count: 1, Mode: gpu.Shared}.Slices("shared")[0])
	for _, slice := range published {
		require.Empty(t, a.SetSlice(slice))
	}
	return a
}

// device reads pool/device.
func device(id string) result {
	pool, name, _ := strings.Cut(id, "/")
	return result{Request: "r", Driver: gpu.Driver, Pool: pool, Device: name}
}

func share(id, memory string) result {
	r := device(id)
	r.ShareID = new(types.UID("share"))
	if memory != "" {
		r.ConsumedCapacity = map[resourcev1.QualifiedName]resource.Quantity{"memory": resource.MustParse(memory)}
	}
	return r
}

func admin(r result) result {
	r.AdminAccess = new(true)
	return r
}

func under(request string, r result) result {
	r.Request = request
	return r
}

func holds(name string, results ...result) *claim {
	c := &claim{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name)}}
	if len(results) > 0 {
		c.Status.Allocation = &resourcev1.AllocationResult{Devices: resourcev1.DeviceAllocationResult{Results: results}}
	}
	return c
}

func matching(attribute resourcev1.FullyQualifiedName, c *claim, requests ...string) *claim {
	c.Spec.Devices.Constraints = []resourcev1.DeviceConstraint{{MatchAttribute: &attribute, Requests: requests}}
	return c
}

func distinct(attribute resourcev1.FullyQualifiedName, c *claim) *claim {
	c.Spec.Devices.Constraints = []resourcev1.DeviceConstraint{{DistinctAttribute: &attribute}}
	return c
}

func asking(memory string, c *claim) *claim {
	c.Spec.Devices.Requests = gpu.Request{Memory: new(resource.MustParse(memory))}.Demand([]gpu.Spec{{Mode: gpu.Shared}}).Claim.Devices.Requests
	c.Spec.Devices.Requests[0].Name = "r"
	return c
}

func TestPlantedViolationsAreCaughtOnce(t *testing.T) {
	for name, tc := range map[string]struct {
		claims   []*claim
		wantKind audit.Kind
		wantText string
	}{
		"two claims hold one card": {[]*claim{holds("a", device("whole/gpu-0")), holds("b", device("whole/gpu-0"))},
			audit.DoubleAllocation, "claim ns/b was given device gpu.nvidia.com/whole/gpu-0, which is already held by ns/a"},
		"one claim holds a card twice": {[]*claim{holds("a", device("whole/gpu-0"), device("whole/gpu-0"))},
			audit.DoubleAllocation, "held by ns/a"},
		"an instance held twice is not also an overdraft": {[]*claim{holds("a", device(small0)), holds("b", device(small0))},
			audit.DoubleAllocation, "held by ns/a"},
		"share IDs do not make a card shareable": {[]*claim{holds("a", share("whole/gpu-0", "1Gi")), holds("b", share("whole/gpu-0", "1Gi"))},
			audit.DoubleAllocation, "held by ns/a"},
		"a shared card is also given whole": {[]*claim{holds("a", share("shared/gpu-0", "1Gi")), holds("b", device("shared/gpu-0"))},
			audit.DoubleAllocation, "held by ns/a"},
		"two instances overlap": {[]*claim{holds("a", device(small1)), holds("b", device(large))},
			audit.CounterOvercommit, "gpu-0-counter-set (memory-slice-1 2 of 1), also used by ns/a (gpu-0-mig-1g5gb-19-1)"},
		"two +me want one engine": {[]*claim{holds("a", device("mig/gpu-0-mig-1g5gb-me-20-0"), device("mig/gpu-0-mig-1g5gb-me-20-1"))},
			audit.CounterOvercommit, "ofa-engines 2 of 1"},
		"shares exceed the memory": {[]*claim{holds("a", share("shared/gpu-0", "50Gi")), holds("b", share("shared/gpu-0", "40Gi"))},
			audit.CapacityOvercommit, "(memory 90Gi of 80Gi), also used by ns/a"},
		"a share is recorded as less than was asked": {[]*claim{holds("a", share("shared/gpu-0", "50Gi")), asking("40Gi", holds("b", share("shared/gpu-0", "1Gi")))},
			audit.CapacityOvercommit, "90Gi of 80Gi"},
		"a share without an amount takes the default": {[]*claim{holds("a", share("shared/gpu-0", "1Gi")), holds("b", share("shared/gpu-0", ""))},
			audit.CapacityOvercommit, "81Gi of 80Gi"},
		"instances that must match are on two cards": {[]*claim{matching(parentUUID, holds("a", device(small0), device(away)))},
			audit.ConstraintBroken, "matchAttribute gpu.nvidia.com/parentUUID"},
		"naming a request binds its subrequests": {
			[]*claim{matching(parentUUID, holds("a", under("x/first", device(small0)), under("y/second", device(away))), "x", "y/second")},
			audit.ConstraintBroken, "gpu-1-mig-1g5gb-19-0 has"},
		"a bare name is not in another domain": {[]*claim{matching("example.com/parentUUID", holds("a", device(small0)))},
			audit.ConstraintBroken, "lacks it"},
		"values 1, 2, 1 are not distinct": {[]*claim{distinct(pcieRoot, holds("a", device("whole/gpu-0"), device("whole/gpu-2"), device("whole/gpu-1")))},
			audit.ConstraintBroken, "distinctAttribute"},
	} {
		t.Run(name, func(t *testing.T) {
			a := newAudit(t)
			var got []audit.Violation
			for range 2 {
				for _, c := range tc.claims {
					got = append(got, a.SetClaim(c.DeepCopy(), "")...)
				}
			}
			require.Len(t, got, 1)
			assert.Equal(t, tc.wantKind, got[0].Kind)
			assert.Contains(t, got[0].Message, tc.wantText)
		})
		t.Run(name+", seen before the slices", func(t *testing.T) {
			a := audit.New()
			var got []audit.Violation
			for _, c := range tc.claims {
				got = append(got, a.SetClaim(c, "")...)
			}
			mig := migSlices()
			for _, slice := range []*resourcev1.ResourceSlice{
				mig[2], mig[1], mig[0], mig[1],
				gpu.Spec{Model: "L4", Count: 4}.Slices("whole")[0],
				gpu.Spec{Model: "A100-80GB", Count: 1, Mode: gpu.Shared}.Slices("shared")[0],
			} {
				got = append(got, a.SetSlice(slice)...)
			}
			require.Len(t, got, 1)
			assert.Equal(t, tc.wantKind, got[0].Kind)
		})
	}
}

func TestLegalStatesPass(t *testing.T) {
	for name, claims := range map[string][]*claim{
		"one name in two pools is two devices":  {holds("a", device("whole/gpu-0")), holds("b", device("shared/gpu-0"))},
		"a released card is given again":        {holds("a", device("whole/gpu-0")), holds("a"), holds("b", device("whole/gpu-0"))},
		"released counters are drawn again":     {holds("a", device(small0)), holds("a"), holds("b", device(large))},
		"a claim moves between two events":      {holds("a", device(small0)), holds("a", device(away)), holds("b", device(large))},
		"a 4g and a 3g fill a card":             {holds("a", device(large)), holds("b", device("mig/gpu-0-mig-3g20gb-9-4"))},
		"admin access sits beside a holder":     {holds("a", admin(device(large))), holds("b", device(small0)), holds("c", admin(device(small0)))},
		"instances that must match do":          {matching(parentUUID, holds("a", device(small0), device(small1)))},
		"values that must differ do":            {distinct(pcieRoot, holds("a", device("whole/gpu-0"), device("whole/gpu-2")))},
		"a subrequest not chosen binds nothing": {matching(parentUUID, holds("a", under("x", device(small0)), under("y/second", device(away))), "x", "y/first")},
		"shares fill the memory, and a released one is given again": {
			holds("a", share("shared/gpu-0", "50Gi")), holds("b", share("shared/gpu-0", "30Gi")), holds("a"), holds("c", share("shared/gpu-0", "50Gi"))},
	} {
		t.Run(name, func(t *testing.T) {
			a := newAudit(t)
			for _, c := range claims {
				assert.Empty(t, a.SetClaim(c, ""))
			}
		})
	}
}

func TestAnInstanceKeepsItsCountersWhenItsSliceDropsIt(t *testing.T) {
	a := newAudit(t)
	first := holds("first-x7k2p", device(small0))
	require.Empty(t, a.SetClaim(first, "chat-0"))

	republished := migSlices()[1]
	republished.Spec.Devices = republished.Spec.Devices[len(republished.Spec.Devices)-2:] // the 4g and the 7g
	require.Empty(t, a.SetSlice(republished))

	second := holds("second-9qq4z", device(large))
	got := a.SetClaim(second, "train-0")
	require.Len(t, got, 1)
	assert.Equal(t, audit.CounterOvercommit, got[0].Kind)
	assert.Regexp(t, "^claim train-0 .* also used by chat-0 ", got[0].Message)
	assert.Equal(t, []audit.CardUse{{Pool: "gpu.nvidia.com/mig", Device: "gpu-0-mig-1g5gb-19-0", Card: "gpu-0", Parts: gpu.PartsPerCard / 7}}, a.Usage(first))

	a.DeleteClaim(first)
	a.DeleteClaim(second)
	assert.Empty(t, a.Usage(first))
	assert.Empty(t, a.SetClaim(holds("third", device("mig/gpu-0-mig-7g40gb-0-0")), ""))
}

func TestSharesOfAPartitionDrawItsCountersOnce(t *testing.T) {
	published := migSlices()
	for i := range published[1].Spec.Devices {
		d := &published[1].Spec.Devices[i]
		d.AllowMultipleAllocations = new(true)
		d.Capacity = map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"memory": d.Capacity["memory"]}
	}
	a := audit.New()
	for _, slice := range published {
		a.SetSlice(slice)
	}
	assert.Empty(t, a.SetClaim(holds("a", share(small0, "1Gi")), ""))
	assert.Empty(t, a.SetClaim(holds("b", share(small0, "1Gi")), ""))
	a.DeleteClaim(holds("a"))
	assert.Len(t, a.SetClaim(holds("c", device(large)), ""), 1, "the remaining share still holds the counters")
}

func TestCardsFollowTheSlices(t *testing.T) {
	a := newAudit(t)
	second := migSlices()[2]
	assert.Equal(t, 2, a.Cards(audit.PoolOf(second)))
	a.DeleteSlice(second)
	assert.Equal(t, 1, a.Cards(audit.PoolOf(second)))
	assert.Zero(t, a.Cards("example.com/none"))
}
