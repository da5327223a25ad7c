package explain

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// demand is the devices that a pod still needs. Pods that differ in other ways share it.
type demand struct {
	claims   []*resourcev1.ResourceClaim
	requests []*request
	// outcomes remembers searches by node, and misfits by what a search can see of a node.
	outcomes map[search]outcome
	misfits  map[lookalike]outcome
	// longSearches counts those that were cut short.
	longSearches int
}

// request is met by any one of its options.
type request struct {
	title   string
	options []*option
}

type option struct {
	resourcev1.ExactDeviceRequest
	// resource is set for a container's limit, which a device plugin meets where there is one.
	resource corev1.ResourceName
	class    *resourcev1.DeviceClass
	// matching holds, by site, the devices that would do if they were free.
	matching [][]*device
	// failing holds, by site, the devices on which a selector fails, and failure is the first error.
	failing [][]*device
	failure error
}

// deviceLimits picks out the pod's requests that stand for devices.
func (e *explainer) deviceLimits(requests map[corev1.ResourceName]float64) map[corev1.ResourceName]int64 {
	limits := map[corev1.ResourceName]int64{}
	for name, amount := range requests {
		if e.ExtendedResources[name] != "" || strings.HasSuffix(string(name), "/gpu") || strings.HasPrefix(string(name), resourcev1.ResourceDeviceClassPrefix) {
			limits[name] = int64(amount)
		}
	}
	return limits
}

func (e *explainer) demandOf(ctx context.Context, claims []*resourcev1.ResourceClaim, limits map[corev1.ResourceName]int64) *demand {
	key := fmt.Sprint(limits, podClaims{wanted: claims}.key())
	if known := e.demands[key]; known != nil {
		return known
	}
	d := &demand{claims: claims, outcomes: map[search]outcome{}, misfits: map[lookalike]outcome{}}
	for _, claim := range claims {
		for _, asked := range claim.Spec.Devices.Requests {
			r := &request{title: fmt.Sprintf("its claim %q", claim.Name)}
			if len(claim.Spec.Devices.Requests) > 1 {
				r.title = fmt.Sprintf("the request %q of %s", asked.Name, r.title)
			}
			if asked.Exactly != nil {
				r.options = append(r.options, &option{ExactDeviceRequest: *asked.Exactly})
			}
			for _, sub := range asked.FirstAvailable {
				r.options = append(r.options, &option{ExactDeviceRequest: resourcev1.ExactDeviceRequest{
					DeviceClassName: sub.DeviceClassName, Selectors: sub.Selectors, AllocationMode: sub.AllocationMode,
					Count: sub.Count, Tolerations: sub.Tolerations, Capacity: sub.Capacity,
				}})
			}
			d.requests = append(d.requests, r)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		class, implicit := strings.CutPrefix(string(name), resourcev1.ResourceDeviceClassPrefix)
		if !implicit {
			class = e.ExtendedResources[name]
		}
		d.requests = append(d.requests, &request{title: "its limit " + string(name), options: []*option{{
			resource:           name,
			ExactDeviceRequest: resourcev1.ExactDeviceRequest{DeviceClassName: class, AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: limits[name]},
		}}})
	}
	for o := range d.options {
		o.class = e.classes[types.NamespacedName{Name: o.DeviceClassName}]
		e.fleet.findMatches(ctx, o)
	}
	e.demands[key] = d
	return d
}

func (d *demand) options(yield func(*option) bool) {
	for _, r := range d.requests {
		for _, o := range r.options {
			if !yield(o) {
				return
			}
		}
	}
}

func (f *fleet) findMatches(ctx context.Context, o *option) {
	o.matching, o.failing = make([][]*device, len(f.sites)), make([][]*device, len(f.sites))
	var selectors []*selector
	if o.class != nil {
		selectors = f.selectors.compile(slices.Concat(o.class.Spec.Selectors, o.Selectors))
	}
	for i, s := range f.sites {
		if o.matching[i] = s.plugin(o.resource); o.matching[i] != nil || o.class == nil {
			continue
		}
		for _, d := range s.devices {
			switch result := matchAll(ctx, selectors, d); {
			case result.err != nil:
				o.failing[i] = append(o.failing[i], d)
				if o.failure == nil {
					o.failure = result.err
				}
			case result.ok && d.largeEnough(o.Capacity):
				o.matching[i] = append(o.matching[i], d)
			}
		}
	}
}

func (o *option) wantsAll() bool { return o.AllocationMode == resourcev1.DeviceAllocationModeAll }

// count is how many devices the option needs on that node.
func (o *option) count(s *site) int {
	if o.wantsAll() {
		return max(1, len(o.matching[s.index]))
	}
	return int(o.Count)
}

func (o *option) hasRoom(d *device) bool {
	return o.AdminAccess != nil && *o.AdminAccess || d.hasRoom(o.Capacity)
}

// available counts the node's devices that the option could have, taken one at a time.
func (o *option) available(s *site, ignoreTaints bool) (n int) {
	for _, d := range o.matching[s.index] {
		if o.hasRoom(d) && (ignoreTaints || d.repels(o.Tolerations) == nil) {
			n++
		}
	}
	return n
}

// on lists the matching devices that those nodes can reach, each once.
func (o *option) on(sites []*site) []*device { return distinct(o.matching, sites) }

func distinct(bySite [][]*device, sites []*site) []*device {
	var devices []*device
	seen := map[*device]bool{}
	for _, s := range sites {
		for _, d := range bySite[s.index] {
			if !seen[d] {
				seen[d] = true
				devices = append(devices, d)
			}
		}
	}
	return devices
}

func (r *request) matchesOn(s *site) bool {
	return slices.ContainsFunc(r.options, func(o *option) bool { return len(o.matching[s.index]) > 0 })
}

// matchesOn reports whether the node has something for every request, free or not.
func (d *demand) matchesOn(s *site) bool {
	return !slices.ContainsFunc(d.requests, func(r *request) bool { return !r.matchesOn(s) })
}

// claimsOn returns what the allocator is asked on that node. As in upstream's
// extendeddynamicresources.go, limits become a claim where no device plugin meets them.
func (d *demand) claimsOn(s *site, how relaxation) []*resourcev1.ResourceClaim {
	limits := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: "limits"}}
	for o := range d.options {
		if o.resource != "" && s.plugin(o.resource) == nil {
			limits.Spec.Devices.Requests = append(limits.Spec.Devices.Requests, resourcev1.DeviceRequest{Name: string(o.resource), Exactly: &o.ExactDeviceRequest})
		}
	}
	var claims []*resourcev1.ResourceClaim
	for _, claim := range append(slices.Clip(d.claims), limits) {
		if len(claim.Spec.Devices.Requests) > 0 {
			claims = append(claims, how.applyTo(claim))
		}
	}
	return claims
}
