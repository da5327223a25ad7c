package gpu

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	// Driver is the name of NVIDIA's DRA driver.
	Driver = "gpu.nvidia.com"
	// ResourceName is the extended resource for whole cards.
	ResourceName = "nvidia.com/gpu"
	// ProductLabel is the node label that names its cards.
	ProductLabel = "nvidia.com/gpu.product"

	maxCards         = 64
	fractionalShares = 1000
)

// Mode is the way in which a node offers its cards. The empty mode means Whole.
type Mode string

// The modes, as a scenario writes them.
const (
	Whole      Mode = "whole"      // one device per card
	MIG        Mode = "mig"        // every MIG placement, or a fixed layout
	Shared     Mode = "shared"     // memory, or a number of shares, is consumable
	Fractional Mode = "fractional" // 1,000 consumable shares per card
	Plugin     Mode = "plugin"     // no devices, only ResourceName on the node
)

// Spec is one node's cards. Its other methods expect that Validate found nothing.
type Spec struct {
	Model  string // from Models; Fractional accepts any name
	Count  int
	Mode   Mode
	Layout []string                 // MIG only: the fixed instances on each card
	Shares int                      // Shared only: the driver's integer mode
	Taints []resourcev1.DeviceTaint // on every device
	// Attached gives every device the binding condition AttachedCondition.
	Attached bool
}

// AttachedCondition is true of an allocated device once it is attached to its node.
const AttachedCondition = "fleetsim.io/attached"

// SpecError is one mistake in a Spec or a Request.
type SpecError struct {
	Field string // the key below `gpu`, such as "model" or "layout[1]"; empty for the whole
	Cause string
	Fix   string
}

func (e SpecError) Error() string {
	return strings.TrimPrefix(fmt.Sprintf("%s: %s; %s", e.Field, e.Cause, e.Fix), ": ")
}

func (s Spec) mode() Mode   { return cmp.Or(s.Mode, Whole) }
func (s Spec) model() Model { return modelNamed(s.Model) }

// dynamicMIG says whether partitions are made on demand, from shared counters.
func (s Spec) dynamicMIG() bool { return s.Mode == MIG && len(s.Layout) == 0 }

// publishesCard says whether the card itself is a device. Ampere needs a reset to leave MIG mode.
func (s Spec) publishesCard() bool {
	if s.Mode == MIG {
		return s.dynamicMIG() && s.model().Architecture != "Ampere"
	}
	return s.Mode != Plugin
}

// Labels returns the node labels that NVIDIA's GPU feature discovery would set.
func (s Spec) Labels() map[string]string {
	m := s.model()
	labels := map[string]string{
		"nvidia.com/gpu.present": "true",
		"nvidia.com/gpu.count":   strconv.Itoa(s.Count),
		ProductLabel:             m.productLabel(),
	}
	if m.MemoryMiB > 0 {
		labels["nvidia.com/gpu.memory"] = strconv.FormatInt(m.MemoryMiB, 10)
		labels["nvidia.com/gpu.family"] = strings.ReplaceAll(strings.ToLower(m.Architecture), " ", "-")
		labels["nvidia.com/mig.capable"] = strconv.FormatBool(len(m.Profiles) > 0)
	}
	return labels
}

// Validate returns every mistake in the spec.
func (s Spec) Validate() []SpecError {
	errs := s.validateModel()
	if s.Count < 1 || s.Count > maxCards {
		errs = append(errs, SpecError{"count", fmt.Sprintf("a node cannot have %d cards", s.Count),
			fmt.Sprintf("give a count from 1 to %d, or leave gpu out for a node without cards", maxCards)})
	}
	if !slices.Contains([]Mode{Whole, MIG, Shared, Fractional, Plugin}, s.mode()) {
		errs = append(errs, SpecError{"mode", fmt.Sprintf("unknown mode %q", s.Mode), "use whole, mig, shared, fractional or plugin"})
	}
	switch {
	case s.Shares < 0:
		errs = append(errs, SpecError{"shares", fmt.Sprintf("a card cannot have %d shares", s.Shares), "give 1 or more, or leave shares out to share by memory"})
	case s.Shares > 0 && s.Mode != Shared:
		errs = append(errs, SpecError{"shares", fmt.Sprintf("shares mean nothing in mode %s", s.mode()), "set mode: shared, or remove shares"})
	}
	return slices.Concat(errs, s.validateLayout(), s.validateTaints())
}

func (s Spec) validateModel() []SpecError {
	m, known := Lookup(s.Model)
	useCatalogue := "use one of " + strings.Join(Models(), ", ")
	switch {
	case s.Model == "":
		return []SpecError{{"model", "no GPU model is named", useCatalogue}}
	case !known && s.Mode != Fractional:
		return []SpecError{{"model", fmt.Sprintf("unknown GPU model %q", s.Model), useCatalogue}}
	case !known:
		return validateModelName("model", s.Model)
	case s.Mode == MIG && len(m.Profiles) == 0:
		capable := slices.DeleteFunc(Models(), func(name string) bool { return len(modelNamed(name).Profiles) == 0 })
		return []SpecError{{"mode", fmt.Sprintf("the %s does not support MIG", m.Name), "use mode: shared, or one of " + strings.Join(capable, ", ")}}
	}
	return nil
}

func validateModelName(field, name string) []SpecError {
	if name != "" && len(validation.IsValidLabelValue(modelNamed(name).productLabel())) == 0 {
		return nil
	}
	return []SpecError{{field, fmt.Sprintf("the model name %q cannot go in a node label", name),
		"use up to 63 letters, digits, spaces, dots, dashes and underscores, with a letter or digit at each end"}}
}

func (s Spec) validateLayout() []SpecError {
	if len(s.Layout) == 0 {
		return nil
	}
	if s.Mode != MIG {
		return []SpecError{{"layout", fmt.Sprintf("a layout means nothing in mode %s", s.mode()), "set mode: mig, or remove layout"}}
	}
	m := s.model()
	if len(m.Profiles) == 0 {
		return nil // validateModel reports this
	}
	var errs []SpecError
	var compute, memory int
	for i, name := range s.Layout {
		p, ok := m.profile(name)
		if !ok {
			errs = append(errs, SpecError{fmt.Sprintf("layout[%d]", i), fmt.Sprintf("the %s has no MIG profile %q", m.Name, name),
				"use one of " + strings.Join(m.profileNames(), ", ")})
		}
		compute, memory = compute+p.ComputeSlices, memory+p.MemorySlices
	}
	if len(errs) > 0 || len(s.placements()) > 0 {
		return errs
	}
	card := m.largest()
	cause := fmt.Sprintf("the layout needs %d compute and %d memory slices, and the %s has %d and %d",
		compute, memory, m.Name, card.ComputeSlices, card.MemorySlices)
	if compute <= card.ComputeSlices && memory <= card.MemorySlices {
		cause = fmt.Sprintf("the instances do not fit one %s together: each may start only at certain slots, and only one may be +me", m.Name)
	}
	return []SpecError{{"layout", cause, "remove an instance, or use smaller profiles"}}
}

func (s Spec) validateTaints() []SpecError {
	if len(s.Taints) > 0 && s.Mode == Plugin {
		return []SpecError{{"taints", "mode plugin publishes no devices to taint", "taint the pool's nodes instead, or use mode: whole"}}
	}
	var errs []SpecError
	if limit := resourcev1.DeviceTaintsMaxLength; len(s.Taints) > limit {
		errs = append(errs, SpecError{"taints", fmt.Sprintf("a device cannot have %d taints", len(s.Taints)), fmt.Sprintf("keep at most %d", limit)})
	}
	for i, taint := range s.Taints {
		field := fmt.Sprintf("taints[%d]", i)
		if len(validation.IsQualifiedName(taint.Key)) > 0 {
			errs = append(errs, SpecError{field + ".key", fmt.Sprintf("%q is not a valid taint key", taint.Key), "write it like a label name, such as example.com/tier"})
		}
		if len(validation.IsValidLabelValue(taint.Value)) > 0 {
			errs = append(errs, SpecError{field + ".value", fmt.Sprintf("%q is not a valid taint value", taint.Value), "use up to 63 letters, digits, dots, dashes and underscores"})
		}
		switch taint.Effect {
		case resourcev1.DeviceTaintEffectNone, resourcev1.DeviceTaintEffectNoSchedule, resourcev1.DeviceTaintEffectNoExecute:
		default:
			errs = append(errs, SpecError{field + ".effect", fmt.Sprintf("unknown taint effect %q", taint.Effect), "use None, NoSchedule or NoExecute"})
		}
	}
	return errs
}
