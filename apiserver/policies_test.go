package apiserver

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/fleetsim/fleetsim/fixtures"
)

// allPolicies returns the library and the test-only policies by name.
func allPolicies(t *testing.T) map[string]string {
	manifests := map[string]string{}
	for _, folder := range []fs.FS{fixtures.Policies, os.DirFS("testdata")} {
		files, err := fs.Glob(folder, "policies/*.yaml")
		require.NoError(t, err)
		for _, file := range files {
			manifest, err := fs.ReadFile(folder, file)
			require.NoError(t, err)
			manifests[strings.TrimSuffix(strings.TrimPrefix(file, "policies/"), ".yaml")] = string(manifest)
		}
	}
	return manifests
}

// policyCase is one pod, sent while all policies are in force.
type policyCase struct {
	name   string
	policy string
	// elsewhere sends the pod to a namespace that is exempt from hardening and has no team and no parameters.
	elsewhere bool
	prepare   func(*corev1.Pod)
	// did is the policy's part, as its timing should tell it: mutated, denied, matched, skipped or unselected.
	did    string
	denial string
	check  func(*testing.T, *corev1.Pod)
}

func labelled(key, value string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Labels = map[string]string{key: value} }
}

func hasLabel(key, value string) func(*testing.T, *corev1.Pod) {
	return func(t *testing.T, pod *corev1.Pod) { assert.Equal(t, value, pod.Labels[key]) }
}

func memoryLimitIs(limit string) func(*testing.T, *corev1.Pod) {
	return func(t *testing.T, pod *corev1.Pod) {
		assert.Equal(t, limit, pod.Spec.Containers[0].Resources.Limits.Memory().String())
	}
}

func toleratesGPUNodes(t *testing.T, pod *corev1.Pod) {
	assert.Contains(t, pod.Spec.Tolerations, corev1.Toleration{Key: "nvidia.com/gpu", Operator: "Exists", Effect: "NoSchedule"})
}

func floatingImage(name string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Name, pod.Labels, pod.Spec.Containers[0].Image = name, map[string]string{"case": "pinned-images"}, "main:latest"
	}
}

var policyCases = []policyCase{
	{name: "a plain pod is hardened", policy: "security-defaults", did: "mutated", check: func(t *testing.T, pod *corev1.Pod) {
		assert.Equal(t, corev1.SeccompProfileTypeRuntimeDefault, pod.Spec.SecurityContext.SeccompProfile.Type)
		assert.Equal(t, ptr.To(false), pod.Spec.Containers[0].SecurityContext.AllowPrivilegeEscalation)
	}},
	{name: "a privileged pod keeps its own choices", policy: "security-defaults", did: "matched", prepare: func(pod *corev1.Pod) {
		pod.Spec.SecurityContext = &corev1.PodSecurityContext{SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeUnconfined}}
		pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{Privileged: ptr.To(true)}
	}},
	{name: "an exempt pod is not hardened", policy: "security-defaults", did: "unselected", prepare: labelled("fleetsim.io/security", "exempt")},
	{name: "an exempt namespace is not hardened", policy: "security-defaults", did: "unselected", elsewhere: true},
	{name: "the namespace's team wins", policy: "team-label", did: "mutated", prepare: labelled("team", "other"), check: hasLabel("team", "vision")},
	{name: "a namespace without a team gives none", policy: "team-label", did: "unselected", elsewhere: true},
	{name: "a container without requests gets the default limit", policy: "default-limits", did: "mutated", check: memoryLimitIs("1Gi")},
	{name: "a memory request becomes the limit", policy: "default-limits", did: "mutated", check: memoryLimitIs("8Gi"), prepare: func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"memory": resource.MustParse("8Gi")}
	}},
	{name: "a pod-level limit is enough", policy: "default-limits", did: "skipped", prepare: func(pod *corev1.Pod) {
		pod.Spec.Resources = &corev1.ResourceRequirements{Limits: corev1.ResourceList{"memory": resource.MustParse("8Gi")}}
	}},
	{name: "a plain pod gets a user namespace", policy: "user-namespaces", did: "mutated", check: func(t *testing.T, pod *corev1.Pod) {
		assert.Equal(t, ptr.To(false), pod.Spec.HostUsers)
	}},
	{name: "a pod on the host network gets none", policy: "user-namespaces", did: "skipped", prepare: func(pod *corev1.Pod) { pod.Spec.HostNetwork = true }},
	{name: "a pod with a claim tolerates GPU nodes", policy: "gpu-toleration", did: "mutated", check: toleratesGPUNodes, prepare: func(pod *corev1.Pod) {
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: ptr.To("gpu")}}
	}},
	{name: "a pod with a GPU limit tolerates GPU nodes", policy: "gpu-toleration", did: "mutated", check: toleratesGPUNodes, prepare: func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("1")}
	}},
	{name: "a pod without a device does not", policy: "gpu-toleration", did: "skipped"},
	{name: "a plain pod gets one sidecar", policy: "sidecar", did: "mutated", check: func(t *testing.T, pod *corev1.Pod) {
		assert.Len(t, pod.Spec.InitContainers, 1)
	}},
	{name: "a pod can refuse the sidecar", policy: "sidecar", did: "unselected", prepare: labelled("fleetsim.io/sidecar", "none")},
	{name: "a parameter is read", policy: "params", did: "mutated", prepare: labelled("case", "params"), check: hasLabel("tier", "gold")},
	{name: "a missing parameter denies", policy: "params", did: "denied", prepare: labelled("case", "params"), elsewhere: true, denial: "no params found"},
	{name: "an error is ignored on request", policy: "ignored", did: "matched", prepare: labelled("case", "ignored")},
	{name: "an error denies by default", policy: "broken", did: "denied", prepare: labelled("case", "broken"), denial: "no such key: absent"},
	{name: "an error in a condition denies", policy: "broken-condition", did: "denied", prepare: labelled("case", "broken-condition"), denial: "no such key: absent"},
	{name: "merging an atomic list denies", policy: "atomic-list", did: "denied", prepare: labelled("case", "atomic-list"), denial: "atomic"},
	{name: "a policy runs again after a change", policy: "reinvoked-reader", did: "mutated", prepare: labelled("case", "reinvoked"), check: hasLabel("read", "something")},
	{name: "a JSON patch is applied", policy: "reinvoked-writer", did: "mutated", prepare: labelled("case", "reinvoked"), check: hasLabel("written", "something")},
	{name: "a validating policy admits", policy: "pinned-images", did: "matched", prepare: labelled("case", "pinned-images")},
	{name: "a validating policy denies", policy: "pinned-images", did: "denied", prepare: floatingImage("floating"), denial: "pin main:latest"},
	{name: "a validating policy skips by its condition", policy: "pinned-images", did: "skipped", prepare: floatingImage("excused")},
}

func partOf(policy string, admission Admission) string {
	i := slices.IndexFunc(admission.Policies, func(p PolicyTiming) bool { return p.Name == policy })
	switch {
	case i < 0:
		return "unselected"
	case admission.Policies[i].Denied:
		return "denied"
	case admission.Policies[i].Mutated:
		return "mutated"
	case admission.Policies[i].Matched:
		return "matched"
	}
	return "skipped"
}

func TestTimedPluginsAgreeWithUpstreams(t *testing.T) {
	manifests := allPolicies(t)
	for name := range manifests {
		require.True(t, slices.ContainsFunc(policyCases, func(c policyCase) bool { return c.policy == name }), "no case for policy %s", name)
	}
	stock, timed := ownCluster(t, Config{stockPolicyPlugins: true}), ownCluster(t, Config{Shortcuts: true})
	for _, c := range []*cluster{stock, timed} {
		c.apply(t, "", `{apiVersion: v1, kind: Namespace, metadata: {name: ml, labels: {team: vision}}}`)
		c.apply(t, "", `{apiVersion: v1, kind: Namespace, metadata: {name: elsewhere, labels: {fleetsim.io/security: exempt}}}`)
		for _, namespace := range []string{"ml", "elsewhere"} {
			c.apply(t, namespace, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, automountServiceAccountToken: false}`)
		}
		c.apply(t, "ml", `{apiVersion: v1, kind: ConfigMap, metadata: {name: tier}, data: {tier: gold}}`)
		for _, name := range sortedKeys(manifests) {
			c.apply(t, "", manifests[name])
		}
	}
	// Nothing tells when the stock plugins have a policy and a schema, so probe with the last of each kind.
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		dryRun, pods := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}, stock.admin.CoreV1().Pods("ml")
		probe := newPod("probe")
		labelled("case", "params")(probe)
		probe, err := pods.Create(t.Context(), probe, dryRun)
		require.NoError(collect, err)
		require.NotNil(collect, probe.Spec.HostUsers)
		probe = newPod("probe")
		floatingImage("probe")(probe)
		_, err = pods.Create(t.Context(), probe, dryRun)
		require.ErrorContains(collect, err, "pinned-images")
	}, patience, 50*time.Millisecond)

	for _, test := range policyCases {
		t.Run(test.name, func(t *testing.T) {
			pod, namespace := newPod(strings.NewReplacer(" ", "-", "'", "").Replace(strings.ToLower(test.name))), "ml"
			if test.elsewhere {
				namespace = "elsewhere"
			}
			if test.prepare != nil {
				test.prepare(pod)
			}
			want, wantErr := stock.admin.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{})
			got, err := timed.admin.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{})
			admissions := timed.takeAdmissions()
			require.Equal(t, wantErr, err)
			require.Len(t, admissions, 1)
			assert.Equal(t, test.did, partOf(test.policy, admissions[0]))
			for _, other := range admissions[0].Policies {
				assert.False(t, other.Denied && other.Name != test.policy, "%s is blamed", other.Name)
			}
			if test.denial != "" {
				require.ErrorContains(t, err, test.denial)
				assert.Equal(t, err.Error(), admissions[0].Rejection)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, want.Spec, got.Spec)
			assert.Equal(t, want.Labels, got.Labels)
			assert.Equal(t, want.Annotations, got.Annotations)
			if test.check != nil {
				test.check(t, got)
			}
		})
	}
}
