package index

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	resourcebeta "k8s.io/api/resource/v1beta2"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

// taintRules lays DeviceTaintRules over slices. Upstream's tracker (resourceslice/tracker/tracker.go)
// does the same, but a plugin can only ask it for the whole fleet.
type taintRules struct {
	store   cache.Store
	current sets.Set[*resourcebeta.DeviceTaintRule]
	byPool  map[string][]*resourcebeta.DeviceTaintRule // under "" if the rule names no pool
}

func selectorOf(rule *resourcebeta.DeviceTaintRule) resourcebeta.DeviceTaintSelector {
	return ptr.Deref(rule.Spec.DeviceSelector, resourcebeta.DeviceTaintSelector{})
}

func selects(wanted *string, name string) bool { return wanted == nil || *wanted == name }

// sync adds to stale the pools whose rules have changed. It lists the rules, because even a deletion wakes pods.
func (r *taintRules) sync(pools map[poolID]*pool, stale sets.Set[*pool]) {
	objects := r.store.List()
	if len(objects) == len(r.current) &&
		!slices.ContainsFunc(objects, func(o any) bool { return !r.current.Has(o.(*resourcebeta.DeviceTaintRule)) }) {
		return
	}
	now := sets.New[*resourcebeta.DeviceTaintRule]()
	r.byPool = map[string][]*resourcebeta.DeviceTaintRule{}
	for _, object := range objects {
		rule := object.(*resourcebeta.DeviceTaintRule)
		now.Insert(rule)
		name := ptr.Deref(selectorOf(rule).Pool, "")
		r.byPool[name] = append(r.byPool[name], rule)
	}
	touched := sets.New[string]()
	for rule := range now.SymmetricDifference(r.current) {
		touched.Insert(ptr.Deref(selectorOf(rule).Pool, ""))
	}
	for id, p := range pools {
		if touched.Has("") || touched.Has(id.name) {
			stale.Insert(p)
		}
	}
	r.current = now
}

// apply returns the slice itself if no rule touches it, and otherwise a copy.
func (r *taintRules) apply(slice *resourceapi.ResourceSlice) *resourceapi.ResourceSlice {
	if r == nil {
		return slice
	}
	patched := slice
	for _, rule := range slices.Concat(r.byPool[""], r.byPool[slice.Spec.Pool.Name]) {
		wanted, taint := selectorOf(rule), rule.Spec.Taint
		if !selects(wanted.Driver, slice.Spec.Driver) {
			continue
		}
		for i := range slice.Spec.Devices {
			if !selects(wanted.Device, slice.Spec.Devices[i].Name) {
				continue
			}
			if patched == slice {
				patched = new(*slice)
				patched.Spec.Devices = slices.Clone(slice.Spec.Devices)
			}
			d := &patched.Spec.Devices[i]
			d.Taints = append(slices.Clip(d.Taints), resourceapi.DeviceTaint{
				Key: taint.Key, Value: taint.Value, Effect: resourceapi.DeviceTaintEffect(taint.Effect), TimeAdded: taint.TimeAdded,
			})
		}
	}
	return patched
}
