package nodes

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/kwok/pkg/apis/internalversion"
	"sigs.k8s.io/kwok/pkg/utils/gotpl"
)

// readyStatus fills in only what a node lacks. KWOK's stock stage would give a bare node a
// million pods, and would date a recovery from the node's creation.
var readyStatus = fmt.Sprintf(`
{{ $now := Now | Quote }}
conditions:
{{ range NodeConditions }}
{{ if ne .type "NetworkUnavailable" }}
- {type: {{ .type }}, status: "{{ .status }}", reason: {{ .reason }}, message: "{{ .message }}", lastHeartbeatTime: {{ $now }}, lastTransitionTime: {{ $now }} }
{{ end }}
{{ end }}
{{ if not .status.addresses }}
addresses:
- {type: InternalIP, address: "{{ NextIP }}"}
- {type: Hostname, address: "{{ .metadata.name }}"}
{{ end }}
{{ $capacity := or .status.capacity dict }}
{{ $allocatable := or .status.allocatable dict }}
{{ if not (and $capacity.cpu $capacity.memory $capacity.pods $allocatable.cpu $allocatable.memory $allocatable.pods) }}
capacity:
  cpu: "{{ or $capacity.cpu $allocatable.cpu "%[1]s" }}"
  memory: "{{ or $capacity.memory $allocatable.memory "%[2]s" }}"
  pods: "{{ or $capacity.pods $allocatable.pods "%[3]d" }}"
allocatable:
  cpu: "{{ or $allocatable.cpu $capacity.cpu "%[1]s" }}"
  memory: "{{ or $allocatable.memory $capacity.memory "%[2]s" }}"
  pods: "{{ or $allocatable.pods $capacity.pods "%[3]d" }}"
{{ end }}
{{ if not .status.nodeInfo.kubeletVersion }}
nodeInfo: {kubeletVersion: "kwok-{{ Version }}"}
{{ end }}
`, defaultCPU, defaultMemory, defaultPods)

// readyStages matches any node: KWOK is shown only those for which needsStatus holds.
func readyStages() []*internalversion.Stage {
	return []*internalversion.Stage{{
		ObjectMeta: metav1.ObjectMeta{Name: "node-ready"},
		Spec: internalversion.StageSpec{
			ResourceRef: internalversion.StageResourceRef{APIGroup: "v1", Kind: "Node"},
			Selector:    &internalversion.StageSelector{},
			Steps: []internalversion.StageStep{{
				Patch: &internalversion.StagePatch{Subresource: "status", Root: "status", Template: readyStatus},
			}},
		},
	}}
}

func readyFuncs() gotpl.FuncMap {
	var mu sync.Mutex
	last := netip.MustParseAddr("172.16.0.0")
	return gotpl.FuncMap{"NextIP": func() string {
		mu.Lock()
		defer mu.Unlock()
		last = last.Next()
		return last.String()
	}}
}

// needsStatus also holds for a node whose manifest says Ready but gives no capacity.
func needsStatus(node *corev1.Node) bool {
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods} {
		if _, ok := node.Status.Allocatable[name]; !ok {
			return true
		}
	}
	return !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}
