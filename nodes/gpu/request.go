package gpu

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// RequestName names the one request in the claims that Demand writes.
const RequestName = "gpu"

// Request is what one pod asks for. At most one of Profile, Memory and Fraction is set;
// with none, it asks for whole cards.
type Request struct {
	Count       int // how many cards, instances or shares of a card; 0 means 1
	Profile     string
	Memory      *resource.Quantity
	Fraction    float64  // above 0 and up to 1; rounded up to thousandths
	Models      []string // any of these; empty means any model
	Tolerations []resourcev1.DeviceToleration
}

// Demand is how a pod states a Request on one fleet: by Claim or by Limit, never both.
type Demand struct {
	Claim        *resourcev1.ResourceClaimSpec
	Limit        int64                           // the container's limit for ResourceName
	NodeAffinity *corev1.NodeSelectorRequirement // required of the node; set only with Limit
}

// Demand states the request so that each pool of the fleet gives what its mode promises.
// If no pool can, the claim is still valid and matches nothing.
// Validate reports the few mixes of pools that one pod cannot address.
func (r Request) Demand(fleet []Spec) Demand {
	if r.needsLimit(fleet) {
		return Demand{Limit: r.count(), NodeAffinity: r.modelAffinity()}
	}
	options := r.options(fleet)
	request := resourcev1.DeviceRequest{Name: RequestName}
	for _, o := range options {
		request.FirstAvailable = append(request.FirstAvailable, resourcev1.DeviceSubRequest{
			Name:            o.name,
			DeviceClassName: o.class,
			Selectors:       selectors(slices.Concat(r.modelConditions(), o.conditions)...),
			AllocationMode:  resourcev1.DeviceAllocationModeExactCount,
			Count:           r.count(),
			Tolerations:     slices.Clone(r.Tolerations),
			Capacity:        o.capacity,
		})
	}
	if len(options) == 1 {
		only := request.FirstAvailable[0]
		request.FirstAvailable, request.Exactly = nil, &resourcev1.ExactDeviceRequest{
			DeviceClassName: only.DeviceClassName,
			Selectors:       only.Selectors,
			AllocationMode:  only.AllocationMode,
			Count:           only.Count,
			Tolerations:     only.Tolerations,
			Capacity:        only.Capacity,
		}
	}
	return Demand{Claim: &resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{request}}}}
}

// Validate returns the mistakes in the request, and says if one pod cannot state it for
// every pool of this fleet. A request that no pool can meet is not a mistake.
func (r Request) Validate(fleet []Spec) []SpecError {
	var errs []SpecError
	if r.Count < 0 {
		errs = append(errs, SpecError{"count", fmt.Sprintf("a pod cannot ask for %d GPUs", r.Count), "give 1 or more"})
	}
	if r.Memory != nil && r.Memory.Sign() <= 0 {
		errs = append(errs, SpecError{"memory", fmt.Sprintf("a pod cannot ask for %s of GPU memory", r.Memory), "give an amount such as 20Gi"})
	}
	if !(r.Fraction >= 0 && r.Fraction <= 1) {
		errs = append(errs, SpecError{"fraction", fmt.Sprintf("%v is not a fraction of a card", r.Fraction), "give a number above 0 and up to 1, or use count"})
	}
	if r.Profile != "" && r.Memory != nil || r.Fraction != 0 && (r.Profile != "" || r.Memory != nil) {
		errs = append(errs, SpecError{"", "profile, memory and fraction each give the size of a GPU", "keep only one of them"})
	}
	for _, name := range r.Models {
		errs = append(errs, validateModelName("model", name)...)
	}
	if len(errs) > 0 {
		return errs
	}
	return r.validateMix(fleet)
}

func (r Request) validateMix(fleet []Spec) []SpecError {
	const fix = "narrow the request with model, or give the pools the same mode"
	if !r.needsLimit(fleet) {
		if limit := resourcev1.FirstAvailableDeviceRequestMaxSize; len(r.options(fleet)) > limit {
			return []SpecError{{"count", fmt.Sprintf("each number of shares needs its own alternative in the claim, which holds only %d", limit),
				"narrow the request with model, or use fewer different numbers of shares"}}
		}
		return nil
	}
	const because = "a plugin pool makes this request an " + ResourceName + " limit, "
	wanted := r.wanted(fleet)
	if slices.ContainsFunc(wanted, func(s Spec) bool { return s.Shares > 1 }) {
		return []SpecError{{"count", because + "which takes one share and not a card from a pool with shares", fix}}
	}
	if len(r.Tolerations) > 0 && slices.ContainsFunc(wanted, Spec.publishesCard) {
		return []SpecError{{"tolerations", because + "which cannot carry device tolerations to the other pools", fix}}
	}
	return nil
}

func (r Request) count() int64 { return int64(max(1, r.Count)) }

// wanted narrows the fleet to the request's models.
func (r Request) wanted(fleet []Spec) []Spec {
	if len(r.Models) == 0 {
		return fleet
	}
	products := r.products(func(m Model) string { return m.ProductName })
	return slices.DeleteFunc(slices.Clone(fleet), func(s Spec) bool { return !slices.Contains(products, s.model().ProductName) })
}

func (r Request) products(spelling func(Model) string) []string {
	names := make([]string, len(r.Models))
	for i, name := range r.Models {
		names[i] = spelling(modelNamed(name))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// needsLimit holds when a plugin pool could serve the request. A claim would never fit there,
// whereas a limit reaches the other pools too, through the DeviceClass.
func (r Request) needsLimit(fleet []Spec) bool {
	if r.Profile != "" || r.Memory != nil || r.Fraction != 0 {
		return false
	}
	onlyPlugins := len(fleet) > 0 && !slices.ContainsFunc(fleet, func(s Spec) bool { return s.Mode != Plugin })
	return onlyPlugins || hasMode(r.wanted(fleet), Plugin)
}

func (r Request) modelAffinity() *corev1.NodeSelectorRequirement {
	if len(r.Models) == 0 {
		return nil
	}
	return &corev1.NodeSelectorRequirement{Key: ProductLabel, Operator: corev1.NodeSelectorOpIn, Values: r.products(Model.productLabel)}
}

func hasMode(fleet []Spec, mode Mode) bool {
	return slices.ContainsFunc(fleet, func(s Spec) bool { return s.mode() == mode })
}
