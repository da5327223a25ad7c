package manifest

import (
	"fmt"
	"regexp"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

const (
	requestForm   = "put it in a request: devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com, allocationMode: ExactCount, count: 1}}]}"
	exactlyForm   = "in resource.k8s.io/v1 it goes under exactly: {name: gpu, exactly: {deviceClassName: gpu.nvidia.com}}"
	podClaimForm  = "name the claim in the pod's spec.resourceClaims: [{name: gpu, resourceClaimName: NAME}], and write only claims: [{name: gpu}] in the container"
	hostUsersForm = "put hostUsers: false directly in the pod's spec"
	taintForm     = "taints belong on devices: use devices[].taints of a ResourceSlice, a DeviceTaintRule, or a pool's gpu.taints"
)

// inventedFields gives the right form for fields that write-ups of Kubernetes show but that do not exist.
// It is keyed by Go type and field.
var inventedFields = map[string]string{
	"DeviceClassSpec.taints":                  taintForm,
	"DeviceClass.taints":                      taintForm,
	"ResourceClaimSpec.deviceClassName":       requestForm,
	"ResourceClaimSpec.allocationMode":        requestForm,
	"ResourceClaimSpec.resourceClassName":     requestForm,
	"DeviceRequest.deviceClassName":           exactlyForm,
	"DeviceRequest.allocationMode":            exactlyForm,
	"ResourceClaim.resourceClaimName":         podClaimForm,
	"ResourceClaim.resourceClaimTemplateName": podClaimForm,
	"PodResourceClaim.source":                 "write resourceClaimName or resourceClaimTemplateName directly beside name",
	"PodSpec.workloadRef":                     "join a PodGroup with schedulingGroup: {podGroupName: NAME}",

	"PodSecurityContext.hostUsers":                  hostUsersForm,
	"SecurityContext.hostUsers":                     hostUsersForm,
	"PersistentVolumeClaimStatus.unusedSince":       "read the lastTransitionTime of the condition Unused, which needs the gate PersistentVolumeClaimUnusedSinceTime",
	"ExternalMetricSource.fallback":                 "remove it: v1.36 has no fallback for external metrics; minReplicas sets a floor",
	"HorizontalPodAutoscalerSpec.selectionStrategy": "remove it: in v1.36 an autoscaler always selects pods by its target's labels",

	"MutatingAdmissionPolicyBindingSpec.validationActions": "remove it: a mutating binding has only policyName, paramRef and matchResources, and no warn or audit mode",
}

// requiredFields is keyed by Go type.
var requiredFields = map[string]struct{ field, fix string }{
	"MutatingAdmissionPolicySpec": {"reinvocationPolicy", "add reinvocationPolicy: Never, or IfNeeded"},
}

var (
	celStringOrComment = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|//.*`)

	inventedCEL = []struct {
		name string
		use  *regexp.Regexp
		fix  string
	}{
		{"withField", regexp.MustCompile(`\.withField\(`), "build the change as a value, as in Object{spec: Object.spec{hostUsers: false}}"},
		{"withDefault", regexp.MustCompile(`\.withDefault\(`), "read an optional field, as in object.spec.?hostUsers.orValue(false)"},
		{"namespaceLabels", regexp.MustCompile(`(^|[^.?\w])namespaceLabels\s*[.\[]`), "use namespaceObject.metadata.labels in a variable or mutation, or a namespaceSelector to match"},
	}
)

func checkInventedCEL(expression *source.Value, problems *source.Problems) {
	code := celStringOrComment.ReplaceAllString(expression.Text, `""`)
	for _, invented := range inventedCEL {
		if invented.use.MatchString(code) {
			problems.Add(expression.Position, fmt.Sprintf("%s does not exist in a policy's CEL", invented.name), invented.fix)
		}
	}
}
