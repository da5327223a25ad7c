package scenario

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// feature is a part of Kubernetes that some versions lack. With its gate off, the server would drop
// the fields that use it without a word. Versions compare as text, since all are 1.3x.
type feature struct {
	gate  string
	since string // the first version that has it in the form used here
	// onFrom is the first version that has the gate on by default. If empty, using the feature switches it on.
	onFrom string
}

var (
	dra               = feature{"DynamicResourceAllocation", "1.34", "1.34"}
	prioritizedList   = feature{"DRAPrioritizedList", "1.34", "1.34"}
	partitions        = feature{"DRAPartitionableDevices", "1.34", "1.36"}
	capacity          = feature{"DRAConsumableCapacity", "1.34", "1.36"}
	deviceTaints      = feature{"DRADeviceTaints", "1.34", "1.36"}
	extended          = feature{"DRAExtendedResource", "1.34", "1.36"}
	bindingConditions = feature{"DRADeviceBindingConditions", "1.34", "1.36"}
	mutatingPolicy    = feature{"MutatingAdmissionPolicy", "1.36", "1.36"}
	taintRules        = feature{"DRADeviceTaintRules", "1.36", ""}
	workloadAPI       = feature{"GenericWorkload", "1.36", ""}
	gangs             = feature{"GangScheduling", "1.36", ""}
)

// FeatureGates returns the gates to run with: the scenario's own, and those that its gangs and taint rules need.
func (s *Scenario) FeatureGates() map[string]bool {
	gates := map[string]bool{}
	use := uses(func(_ source.Position, _ string, features ...feature) {
		for _, f := range features {
			if f.onFrom == "" {
				gates[f.gate] = true
			}
		}
	})
	use.inActions(s)
	for name, gate := range s.Cluster.Gates {
		gates[name] = gate.Enabled
	}
	return gates
}

// checkFeatures reports the first use of each feature that the version or a gate rules out.
func (p *parser) checkFeatures() {
	cluster, reported := p.s.Cluster, map[feature]bool{}
	use := uses(func(at source.Position, what string, features ...feature) {
		for _, f := range features {
			gate, set := cluster.Gates[f.gate]
			switch {
			case reported[f]:
			case cluster.EmulatedVersion < f.since:
				p.Add(at, fmt.Sprintf("%s needs Kubernetes %s, but emulatedVersion is %s", what, f.since, cluster.EmulatedVersion), "raise cluster.emulatedVersion, or do without it")
			case set && !gate.Enabled:
				p.Add(at, fmt.Sprintf("%s needs the gate %s, which is switched off at %s", what, f.gate, gate.Position), "remove that setting, or do without it")
			case !set && cluster.EmulatedVersion < f.onFrom:
				p.Add(at, fmt.Sprintf("%s needs the gate %s, which is off by default in %s", what, f.gate, cluster.EmulatedVersion),
					fmt.Sprintf("add %s: true to cluster.featureGates", f.gate))
			default:
				continue
			}
			reported[f] = true
			return
		}
	})
	use.inFleet(p.s)
	use.inActions(p.s)
	use.inPods(p.s)
}

// uses is told of each place that relies on features, the most basic feature first.
type uses func(at source.Position, what string, features ...feature)

func (use uses) inFleet(s *Scenario) {
	for i := range s.Fleet {
		pool := &s.Fleet[i]
		for _, spec := range pool.gpuSpecs() {
			what := fmt.Sprintf("the pool %s, in mode %s,", pool.Name, spec.Mode)
			switch {
			case spec.Mode == gpu.MIG && len(spec.Layout) == 0:
				use(pool.Position, what, dra, partitions)
			case spec.Mode == gpu.Shared || spec.Mode == gpu.Fractional:
				use(pool.Position, what, dra, capacity)
			case spec.Mode != gpu.Plugin:
				use(pool.Position, what, dra)
			}
			if spec.Attached {
				use(pool.Position, "driver.attach", dra, bindingConditions)
			}
			if len(spec.Taints) > 0 {
				use(pool.Position, "a device taint", dra, deviceTaints)
			}
		}
		if pool.Failures != nil {
			use(pool.Failures.Position, "a card failure", dra, deviceTaints)
		}
	}
}

// inActions covers every use that switches a gate on.
func (use uses) inActions(s *Scenario) {
	if peer := s.Cluster.Peer; peer != nil && peer.Proxy {
		use(peer.Position, "the mixed version proxy", versionProxy)
	}
	if signer := s.Cluster.Signer; signer != nil {
		use(signer.Position, "an external signer", externalSigner)
	}
	for i := range s.Workloads {
		if w := &s.Workloads[i]; w.Gang > 0 {
			use(w.LineOf("gang"), "a gang", workloadAPI, gangs)
		}
	}
	for i := range s.Events {
		if taint := s.Events[i].Taint(); taint != nil && taint.As == AsRule {
			use(s.Events[i].Position, "a DeviceTaintRule", taintRules, deviceTaints)
		} else if taint != nil {
			use(s.Events[i].Position, "a device taint", dra, deviceTaints)
		}
	}
	for _, object := range s.Applied() {
		at, what := object.LineOf("apiVersion"), fmt.Sprintf("a %s of %s", object.Kind, object.APIVersion)
		switch kind := object.GroupVersionKind(); {
		case kind.Group == "scheduling.k8s.io" && (kind.Kind == "Workload" || kind.Kind == "PodGroup"):
			use(at, what, workloadAPI, gangs)
		case kind.Group == resourcev1.GroupName && kind.Kind == "DeviceTaintRule":
			use(at, what, taintRules, deviceTaints)
		case kind.GroupVersion() == resourcev1.SchemeGroupVersion:
			use(at, what, dra)
		case object.APIVersion == "admissionregistration.k8s.io/v1" && (kind.Kind == "MutatingAdmissionPolicy" || kind.Kind == "MutatingAdmissionPolicyBinding"):
			use(at, what, mutatingPolicy)
		}
	}
}

// inPods covers what pods ask for, and the devices that manifests publish for them.
func (use uses) inPods(s *Scenario) {
	fleet := s.GPUSpecs()
	isPlugin := func(spec gpu.Spec) bool { return spec.Mode == gpu.Plugin }
	// Switching the gate off is a fair experiment, and leaves such pods pending.
	_, gateSet := s.Cluster.Gates[extended.gate]
	limit := func(at source.Position, pod *corev1.PodTemplateSpec) {
		if pod != nil && limitsGPUs(&pod.Spec) && !gateSet && len(fleet) > 0 && !slices.ContainsFunc(fleet, isPlugin) {
			use(at, "an "+gpu.ResourceName+" limit without a plugin pool", dra, extended)
		}
	}
	for i := range s.Workloads {
		w := &s.Workloads[i]
		limit(w.PodLineOf("spec.containers"), w.Template)
		w.requests(func(at source.Position, request *gpu.Request) {
			if claim := request.Demand(fleet).Claim; claim != nil {
				use(at, "a claim for a GPU", dra)
				use.inClaim(at, claim)
			} else if !gateSet && slices.ContainsFunc(fleet, func(spec gpu.Spec) bool { return !isPlugin(spec) }) {
				use(at, "a request that spans plugin and DRA pools", dra, extended)
			}
		})
	}
	for _, object := range s.Applied() {
		switch typed := object.Typed().(type) {
		case *resourcev1.ResourceClaim:
			use.inClaim(object.LineOf("spec.devices.requests"), &typed.Spec)
		case *resourcev1.ResourceClaimTemplate:
			use.inClaim(object.LineOf("spec.spec.devices.requests"), &typed.Spec.Spec)
		case *resourcev1.ResourceSlice:
			use.inSlice(object, &typed.Spec)
		case *resourcev1.DeviceClass:
			if typed.Spec.ExtendedResourceName != nil && !gateSet {
				use(object.LineOf("spec.extendedResourceName"), "extendedResourceName", dra, extended)
			}
		default:
			pod, prefix := manifest.PodTemplate(typed)
			limit(object.LineOf(prefix+"spec.containers"), pod)
		}
	}
}

func (use uses) inClaim(at source.Position, claim *resourcev1.ResourceClaimSpec) {
	check := func(tolerations []resourcev1.DeviceToleration, amounts *resourcev1.CapacityRequirements) {
		if len(tolerations) > 0 {
			use(at, "a device toleration", dra, deviceTaints)
		}
		if amounts != nil {
			use(at, "a request for part of a device", dra, capacity)
		}
	}
	for _, request := range claim.Devices.Requests {
		if request.Exactly != nil {
			check(request.Exactly.Tolerations, request.Exactly.Capacity)
		}
		for _, alternative := range request.FirstAvailable {
			use(at, "a request with alternatives", dra, prioritizedList)
			check(alternative.Tolerations, alternative.Capacity)
		}
	}
}

func (use uses) inSlice(object manifest.Object, slice *resourcev1.ResourceSliceSpec) {
	if len(slice.SharedCounters) > 0 {
		use(object.LineOf("spec.sharedCounters"), "sharedCounters", dra, partitions)
	}
	for i, device := range slice.Devices {
		useIf := func(used bool, field string, f feature) {
			if used {
				use(object.LineOf(fmt.Sprintf("spec.devices[%d].%s", i, field)), "a device with "+field, dra, f)
			}
		}
		useIf(len(device.ConsumesCounters) > 0, "consumesCounters", partitions)
		useIf(device.AllowMultipleAllocations != nil && *device.AllowMultipleAllocations, "allowMultipleAllocations", capacity)
		useIf(len(device.Taints) > 0, "taints", deviceTaints)
	}
}
