package webhook

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// addition is an RFC 6902 "add", which also replaces a field that is there.
type addition struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func add(path string, value any) addition { return addition{"add", path, value} }

// A mutation gives the patch of the policy in fixtures/policies that has its name. No two write the same field,
// so their patches can be joined.
type mutation func(pod *corev1.Pod, namespaceLabels map[string]string) []addition

var mutations = map[string]mutation{
	"default-limits":    defaultLimits,
	"gpu-toleration":    gpuToleration,
	"security-defaults": securityDefaults,
	"sidecar":           sidecar,
	"team-label":        teamLabel,
	"user-namespaces":   userNamespaces,
}

const gpuResource = "nvidia.com/gpu"

var (
	defaultMemoryLimit = resource.MustParse("1Gi")

	exporter = corev1.Container{
		Name: "metrics-exporter", Image: "registry.example.com/metrics-exporter:1",
		RestartPolicy:   new(corev1.ContainerRestartPolicyAlways),
		SecurityContext: &corev1.SecurityContext{AllowPrivilegeEscalation: new(false)},
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m"), corev1.ResourceMemory: resource.MustParse("64Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("64Mi")},
		},
	}
)

func securityDefaults(pod *corev1.Pod, namespaceLabels map[string]string) (patch []addition) {
	const label, exempt = "fleetsim.io/security", "exempt"
	if pod.Labels[label] == exempt || namespaceLabels[label] == exempt {
		return nil
	}
	if security := cmp.Or(pod.Spec.SecurityContext, &corev1.PodSecurityContext{}); security.SeccompProfile == nil {
		security.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
		patch = append(patch, add("/spec/securityContext", security))
	}
	for i, container := range pod.Spec.Containers {
		security := cmp.Or(container.SecurityContext, &corev1.SecurityContext{})
		if security.AllowPrivilegeEscalation == nil && (security.Privileged == nil || !*security.Privileged) {
			security.AllowPrivilegeEscalation = new(false)
			patch = append(patch, add(fmt.Sprintf("/spec/containers/%d/securityContext", i), security))
		}
	}
	return patch
}

func teamLabel(pod *corev1.Pod, namespaceLabels map[string]string) []addition {
	team, hasTeam := namespaceLabels["team"]
	switch own, labelled := pod.Labels["team"]; {
	case !hasTeam || labelled && own == team:
		return nil
	case len(pod.Labels) == 0:
		return []addition{add("/metadata/labels", map[string]string{"team": team})}
	}
	return []addition{add("/metadata/labels/team", team)}
}

func defaultLimits(pod *corev1.Pod, _ map[string]string) (patch []addition) {
	if pod.Spec.Resources != nil && has(pod.Spec.Resources.Limits, corev1.ResourceMemory) {
		return nil
	}
	for i, container := range pod.Spec.Containers {
		if has(container.Resources.Limits, corev1.ResourceMemory) {
			continue
		}
		limit, requested := container.Resources.Requests[corev1.ResourceMemory]
		if !requested {
			limit = defaultMemoryLimit
		}
		if path := fmt.Sprintf("/spec/containers/%d/resources/limits", i); len(container.Resources.Limits) == 0 {
			patch = append(patch, add(path, corev1.ResourceList{corev1.ResourceMemory: limit}))
		} else {
			patch = append(patch, add(path+"/memory", limit))
		}
	}
	return patch
}

func has(resources corev1.ResourceList, name corev1.ResourceName) bool {
	_, ok := resources[name]
	return ok
}

func userNamespaces(pod *corev1.Pod, _ map[string]string) []addition {
	spec := &pod.Spec
	hasBlockDevice := func(c corev1.Container) bool { return len(c.VolumeDevices) > 0 }
	if spec.HostUsers != nil || spec.HostNetwork || spec.HostPID || spec.HostIPC || spec.OS != nil && spec.OS.Name == corev1.Windows ||
		slices.ContainsFunc(spec.Containers, hasBlockDevice) || slices.ContainsFunc(spec.InitContainers, hasBlockDevice) {
		return nil
	}
	return []addition{add("/spec/hostUsers", false)}
}

func gpuToleration(pod *corev1.Pod, _ map[string]string) []addition {
	wantsDevice := len(pod.Spec.ResourceClaims) > 0 ||
		slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return has(c.Resources.Limits, gpuResource) })
	if !wantsDevice || slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == gpuResource }) {
		return nil
	}
	toleration := corev1.Toleration{Key: gpuResource, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}
	if len(pod.Spec.Tolerations) == 0 {
		return []addition{add("/spec/tolerations", []corev1.Toleration{toleration})}
	}
	return []addition{add("/spec/tolerations/-", toleration)}
}

func sidecar(pod *corev1.Pod, _ map[string]string) []addition {
	switch {
	case pod.Labels["fleetsim.io/sidecar"] == "none",
		slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == exporter.Name }):
		return nil
	case len(pod.Spec.InitContainers) == 0:
		return []addition{add("/spec/initContainers", []corev1.Container{exporter})}
	}
	return []addition{add("/spec/initContainers/-", exporter)}
}
