package apiserver

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"
	genericfeatures "k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/util/compatibility"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	basecompatibility "k8s.io/component-base/compatibility"
	"k8s.io/component-base/featuregate"
	"k8s.io/kubernetes/pkg/features"
)

// kubernetesVersion is the release of Kubernetes that is linked in.
const kubernetesVersion = "v1.36.8"

var emulatedVersions = []string{"1.33", "1.34", "1.35", "1.36"}

// GateError says why a feature gate cannot be set as asked.
type GateError struct {
	Gate   string
	Reason string
}

func (e *GateError) Error() string { return fmt.Sprintf("feature gate %s: %s", e.Gate, e.Reason) }

// gatedAPIs lists what has to be served while a gate is on, as keys of kube-apiserver's --runtime-config. Single
// resources are named where they can be, because each served version of a resource has its own watch cache.
var gatedAPIs = map[featuregate.Feature][]string{
	features.DRADeviceTaintRules:              {"resource.k8s.io/v1beta2/devicetaintrules"},
	features.DRAResourcePoolStatus:            {"resource.k8s.io/v1alpha3/resourcepoolstatusrequests"},
	features.GenericWorkload:                  {"scheduling.k8s.io/v1alpha2"},
	features.ClusterTrustBundle:               {"certificates.k8s.io/v1beta1/clustertrustbundles"},
	features.PodCertificateRequest:            {"certificates.k8s.io/v1beta1/podcertificaterequests"},
	features.StorageVersionMigrator:           {"storagemigration.k8s.io/v1beta1"},
	genericfeatures.CoordinatedLeaderElection: {"coordination.k8s.io/v1beta1"},
	genericfeatures.StorageVersionAPI:         {"internal.apiserver.k8s.io/v1alpha1"},
	// These are served anyway in 1.36. An older version can switch the gate on, and the code then reads v1.
	features.DynamicResourceAllocation: {"resource.k8s.io/v1"},
	features.VolumeAttributesClass:     {"storage.k8s.io/v1/volumeattributesclasses"},
	genericfeatures.MutatingAdmissionPolicy: {
		"admissionregistration.k8s.io/v1/mutatingadmissionpolicies",
		"admissionregistration.k8s.io/v1/mutatingadmissionpolicybindings",
	},
}

func runtimeConfig() map[string]string {
	served := map[string]string{}
	for gate, apis := range gatedAPIs {
		if utilfeature.DefaultFeatureGate.Enabled(gate) {
			for _, api := range apis {
				served[api] = "true"
			}
		}
	}
	return served
}

// setGates sets the process's emulated version and gates. It tries them on a copy first, because a refused
// value stays in k8s.io/component-base/featuregate/feature_gate.go and fails every later call.
func setGates(gates map[string]bool, emulated string) error {
	if emulated == "" {
		emulated = emulatedVersions[len(emulatedVersions)-1]
	}
	if !slices.Contains(emulatedVersions, emulated) {
		return fmt.Errorf("cannot emulate version %q: choose one of %s", emulated, strings.Join(emulatedVersions, ", "))
	}
	target := version.MustParse(emulated)
	process := compatibility.DefaultComponentGlobalsRegistry.EffectiveVersionFor(basecompatibility.DefaultKubeComponent).(basecompatibility.MutableEffectiveVersion)
	oldest := version.MustParse(emulatedVersions[0])
	compatible := target.SubtractMinor(1)
	if compatible.LessThan(oldest) {
		compatible = oldest
	}
	for _, gate := range []featuregate.MutableVersionedFeatureGate{utilfeature.DefaultMutableFeatureGate.DeepCopy(), utilfeature.DefaultMutableFeatureGate} {
		if err := gate.SetEmulationVersionAndMinCompatibilityVersion(target, compatible); err != nil {
			return fmt.Errorf("emulating version %s: %w", emulated, err)
		}
		if err := gate.SetFromMap(gates); err != nil {
			return blameGate(gate, gates, err)
		}
	}
	process.SetEmulationVersion(target)
	return nil
}

// blameGate finds the gate behind upstream's error, which is only text.
func blameGate(registry featuregate.MutableVersionedFeatureGate, gates map[string]bool, cause error) error {
	names := slices.Sorted(maps.Keys(gates))
	known, available := registry.GetAllVersioned(), registry.GetAll()
	for _, name := range names {
		spec, ok := available[featuregate.Feature(name)]
		switch {
		case known[featuregate.Feature(name)] == nil:
			return &GateError{name, "Kubernetes " + kubernetesVersion + " has no such gate"}
		case !ok:
			return &GateError{name, fmt.Sprintf("it does not exist yet in the emulated version %s", registry.EmulationVersion())}
		case spec.LockToDefault && spec.Default != gates[name]:
			return &GateError{name, fmt.Sprintf("it is locked to %t in version %s", spec.Default, registry.EmulationVersion())}
		}
	}
	words := strings.FieldsFunc(cause.Error(), func(r rune) bool { return strings.ContainsRune(" ,[]", r) })
	for _, name := range names {
		if slices.Contains(words, name) {
			return &GateError{name, cause.Error()}
		}
	}
	return &GateError{strings.Join(names, ", "), cause.Error()}
}

// releaseVersion reports the true release. Without linker flags k8s.io/component-base/version/base.go says
// v0.0.0-master, which kubectl cannot parse.
type releaseVersion struct {
	basecompatibility.EffectiveVersion
}

func (v releaseVersion) Info() *apiversion.Info {
	info := v.EffectiveVersion.Info()
	info.GitVersion, info.GitCommit = kubernetesVersion, ""
	return info
}
