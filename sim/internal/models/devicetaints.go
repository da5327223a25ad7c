package models

import (
	"maps"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	resourcev1beta2 "k8s.io/api/resource/v1beta2"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/fleetsim/fleetsim/sim/internal/settle"
)

type poolID struct{ driver, pool string }

type deviceID struct {
	poolID
	device string
}

func deviceOf(result resourcev1.DeviceRequestAllocationResult) deviceID {
	return deviceID{poolID{result.Driver, result.Pool}, result.Device}
}

// seenTaint is a NoExecute taint and when it appeared on the scenario's clock. The taint's own
// timeAdded is no use there, since the server fills it from the wall clock.
type seenTaint struct {
	taint resourcev1.DeviceTaint
	since time.Time
}

func (s seenTaint) is(taint resourcev1.DeviceTaint) bool {
	return s.taint.Key == taint.Key && s.taint.Value == taint.Value
}

type seenRule struct {
	seenTaint
	selector resourcev1beta2.DeviceTaintSelector
}

func (r seenRule) selects(id deviceID) bool {
	matches := func(want *string, got string) bool { return want == nil || *want == got }
	return matches(r.selector.Driver, id.driver) && matches(r.selector.Pool, id.pool) && matches(r.selector.Device, id.device)
}

// deviceTaints knows the NoExecute taints on devices, from slices and from rules.
type deviceTaints struct {
	inSlices map[deviceID][]seenTaint
	rules    map[string]seenRule
}

// setSlice says whether the slice has or had any such taint.
func (d *deviceTaints) setSlice(before, after *resourcev1.ResourceSlice, now time.Time) (relevant bool) {
	previous := map[deviceID][]seenTaint{}
	if before != nil {
		for _, device := range before.Spec.Devices {
			id := deviceID{poolID{before.Spec.Driver, before.Spec.Pool.Name}, device.Name}
			if seen := d.inSlices[id]; seen != nil {
				previous[id] = seen
				delete(d.inSlices, id)
			}
		}
	}
	current := map[deviceID][]seenTaint{}
	if after != nil {
		for _, device := range after.Spec.Devices {
			id := deviceID{poolID{after.Spec.Driver, after.Spec.Pool.Name}, device.Name}
			for _, taint := range device.Taints {
				if taint.Effect == resourcev1.DeviceTaintEffectNoExecute {
					current[id] = append(current[id], carryOver(previous[id], taint, now))
				}
			}
		}
	}
	maps.Copy(d.inSlices, current)
	return len(previous)+len(current) > 0
}

func carryOver(previous []seenTaint, taint resourcev1.DeviceTaint, now time.Time) seenTaint {
	for _, seen := range previous {
		if seen.is(taint) {
			return seen
		}
	}
	return seenTaint{taint, now}
}

func (d *deviceTaints) setRule(before, after *resourcev1beta2.DeviceTaintRule, now time.Time) {
	var previous []seenTaint
	if before != nil {
		if seen, ok := d.rules[before.Name]; ok {
			previous = append(previous, seen.seenTaint)
		}
		delete(d.rules, before.Name)
	}
	if after == nil || after.Spec.DeviceSelector == nil || after.Spec.Taint.Effect != resourcev1beta2.DeviceTaintEffectNoExecute {
		return
	}
	taint := resourcev1.DeviceTaint{Key: after.Spec.Taint.Key, Value: after.Spec.Taint.Value, Effect: resourcev1.DeviceTaintEffectNoExecute}
	d.rules[after.Name] = seenRule{carryOver(previous, taint, now), *after.Spec.DeviceSelector}
}

func (d *deviceTaints) on(id deviceID) []seenTaint {
	var taints []seenTaint
	taints = append(taints, d.inSlices[id]...)
	for _, rule := range d.rules {
		if rule.selects(id) {
			taints = append(taints, rule.seenTaint)
		}
	}
	return taints
}

// deviceTolerance is how a claim's tolerations meet one NoExecute taint
// (claimEvictionTime in pkg/controller/devicetainteviction/device_taint_eviction.go).
type deviceTolerance struct {
	forEver bool
	limit   time.Duration
	// limited is set if a toleration gave the limit, and not the lack of one.
	limited bool
}

func tolerance(tolerations []resourcev1.DeviceToleration, taint resourcev1.DeviceTaint) (t deviceTolerance) {
	for _, toleration := range tolerations {
		switch {
		case !resourceclaim.ToleratesTaint(toleration, taint):
		case toleration.Effect != resourcev1.DeviceTaintEffectNoExecute:
			// Upstream disregards a toleration that names no effect.
		case toleration.TolerationSeconds == nil:
			return deviceTolerance{forEver: true}
		case !t.limited || seconds(*toleration.TolerationSeconds) < t.limit:
			t.limit, t.limited = seconds(*toleration.TolerationSeconds), true
		}
	}
	return t
}

// seconds caps a toleration at a century, far below what overflows a Duration.
func seconds(n int64) time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(min(max(n, 0), century)) * time.Second
}

// WithoutTolerationSeconds shows the real device-taint eviction controller every timed toleration
// as a permanent one, so that it starts no wall-clock timer and evicts only what is due at once.
var WithoutTolerationSeconds = settle.Lens{
	Resource: schema.GroupResource{Group: resourcev1.GroupName, Resource: "resourceclaims"},
	Wrap: func(handler cache.ResourceEventHandler) cache.ResourceEventHandler {
		return cache.ResourceEventHandlerDetailedFuncs{
			AddFunc:    func(obj any, initial bool) { handler.OnAdd(untimed(obj.(*resourcev1.ResourceClaim)), initial) },
			UpdateFunc: func(old, obj any) { handler.OnUpdate(old, untimed(obj.(*resourcev1.ResourceClaim))) },
			DeleteFunc: handler.OnDelete,
		}
	},
}

func untimed(claim *resourcev1.ResourceClaim) *resourcev1.ResourceClaim {
	if claim.Status.Allocation == nil {
		return claim
	}
	shown := claim
	for i, result := range claim.Status.Allocation.Devices.Results {
		for j, toleration := range result.Tolerations {
			if toleration.TolerationSeconds != nil {
				if shown == claim {
					shown = claim.DeepCopy()
				}
				shown.Status.Allocation.Devices.Results[i].Tolerations[j].TolerationSeconds = nil
			}
		}
	}
	return shown
}
