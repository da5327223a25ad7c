package advice

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/verdict"
)

// forgotten gives the release that removed APIs whose lifecycle client-go no longer records.
var forgotten = map[string]string{
	"apiextensions.k8s.io/v1beta1 CustomResourceDefinition": "1.22",
	"apiregistration.k8s.io/v1beta1 APIService":             "1.22",
	"autoscaling/v2beta1 HorizontalPodAutoscaler":           "1.25",
	"autoscaling/v2beta2 HorizontalPodAutoscaler":           "1.26",
	"batch/v2alpha1 CronJob":                                "1.21",
	"extensions/v1beta1 PodSecurityPolicy":                  "1.16",
	"policy/v1beta1 PodSecurityPolicy":                      "1.25",
	"scheduling.k8s.io/v1alpha1 Workload":                   "1.36",
}

// gates names the feature gate that brings a kind, or without which the server drops a field.
var gates = map[string]string{
	"DeviceTaintRule": "DRADeviceTaintRules", "ResourcePoolStatusRequest": "DRAResourcePoolStatus",
	"Workload": "GenericWorkload", "PodGroup": "GenericWorkload", "schedulingGroup": "GenericWorkload",
	"ClusterTrustBundle": "ClusterTrustBundle", "clusterTrustBundle": "ClusterTrustBundleProjection",
	"PodCertificateRequest": "PodCertificateRequest", "podCertificate": "PodCertificateRequest",
	"LeaseCandidate": "CoordinatedLeaderElection", "StorageVersion": "StorageVersionAPI",
	"StorageVersionMigration": "StorageVersionMigrator", "stopSignal": "ContainerStopSignals",
}

// RemovedIn gives the release from which a built-in kind is, or is to be, gone, or an empty string.
func RemovedIn(kind schema.GroupVersionKind) string {
	if example, err := scheme.Scheme.New(kind); err == nil {
		if lifecycle, ok := example.(interface{ APILifecycleRemoved() (int, int) }); ok {
			if major, minor := lifecycle.APILifecycleRemoved(); major > 0 {
				return fmt.Sprintf("%d.%d", major, minor)
			}
		}
	}
	return forgotten[kind.GroupVersion().String()+" "+kind.Kind]
}

// Reached reports whether a release is the given one or later.
func Reached(release, milestone string) bool {
	return version.MustParse(release).AtLeast(version.MustParse(milestone))
}

// Unserved explains why a release, with the served kinds, has no place for an object. defined is true of a
// kind that a CustomResourceDefinition of the input provides.
func Unserved(object manifest.Object, release string, served []schema.GroupVersionKind, defined bool) verdict.Finding {
	kind := object.GroupVersionKind()
	api := object.APIVersion + " " + object.Kind
	builtIn := scheme.Scheme.IsGroupRegistered(kind.Group) || kind.Group == "apiextensions.k8s.io" || kind.Group == "apiregistration.k8s.io"
	// The group of a custom resource has to have a dot.
	if !builtIn && !defined && strings.Contains(kind.Group, ".") {
		return On(object, "kind", verdict.Warning, verdict.RuleUnchecked,
			"unchecked: the input has no valid CustomResourceDefinition for "+api, "add its CustomResourceDefinition to the files to check")
	}
	var homes []schema.GroupVersionKind
	var neighbours []string
	for _, other := range served {
		if other.Kind == kind.Kind && (other.Group == kind.Group || !defined) {
			homes = append(homes, other)
		}
		if other.Group == kind.Group {
			neighbours = append(neighbours, other.Kind)
		}
	}
	slices.SortFunc(homes, func(a, b schema.GroupVersionKind) int {
		return cmp.Or(apiversion.CompareKubeAwareVersionStrings(b.Version, a.Version), cmp.Compare(a.Group, b.Group))
	})
	slices.Sort(neighbours)
	if i := slices.IndexFunc(homes, func(home schema.GroupVersionKind) bool { return home.Group == kind.Group }); i > 0 {
		homes = homes[i:]
	}
	var fix string
	switch {
	case len(homes) > 0:
		fix = "use apiVersion: " + homes[0].GroupVersion().String() + ", and check again, since its fields may differ"
	case kind.Kind == "PodSecurityPolicy":
		fix = "label namespaces with pod-security.kubernetes.io/enforce instead"
	case gates[kind.Kind] != "":
		fix = fmt.Sprintf("switch on the feature gate %s and serve the kind's newest version with --runtime-config; to check it as on such a cluster, pass --feature-gates %[1]s=true", gates[kind.Kind])
	}
	fail := func(field string, rule verdict.Rule, message, otherwise string) verdict.Finding {
		return On(object, field, verdict.Error, rule, message, cmp.Or(fix, otherwise))
	}
	switch removed := RemovedIn(kind); {
	case removed != "" && Reached(release, removed):
		return fail("apiVersion", verdict.RuleRemovedAPI, api+" was removed in "+removed, "remove the object")
	case scheme.Scheme.Recognizes(kind):
		return fail("apiVersion", verdict.RuleUnservedAPI, api+" is not served by default", "serve it with the API server's --runtime-config, or remove the object")
	case defined:
		return fail("apiVersion", verdict.RuleUnservedAPI, "the CustomResourceDefinition of "+kind.Kind+" serves no version "+source.Quote(kind.Version), "set served: true on that version")
	case fix != "" || len(neighbours) == 0:
		return fail("apiVersion", verdict.RuleUnservedAPI, "there is no "+api, "check apiVersion and kind")
	}
	return fail("kind", verdict.RuleUnservedAPI, "there is no "+api, source.Suggest(kind.Kind, neighbours))
}

// Dropped words a field that the server took and did not keep.
func Dropped(object manifest.Object, field string) verdict.Finding {
	fix := "remove it, or switch on the feature gate that it needs and check with --feature-gates"
	if gate := gates[field[strings.LastIndex(field, ".")+1:]]; gate != "" {
		fix = fmt.Sprintf("switch on the feature gate %s; to check it as on such a cluster, pass --feature-gates %[1]s=true", gate)
	}
	return On(object, field, verdict.Warning, verdict.RuleDroppedField, "the server accepts "+field+" and drops it in silence, so it has no effect", fix)
}
