package apiserver

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
)

// labelPolicy returns a bound policy that sets the pod label of its own name. Extra fields go in the two specs.
func labelPolicy(name, value, policyFields, bindingFields string) string {
	return fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  reinvocationPolicy: Never
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration: {expression: 'Object{metadata: Object.metadata{labels: {"%[1]s": %[2]s}}}'}
  %[3]s
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec:
  policyName: %[1]s
  %[4]s
`, name, value, policyFields, bindingFields)
}

func (c *cluster) tryPod(t *testing.T, namespace string) (*corev1.Pod, error) {
	return c.admin.CoreV1().Pods(namespace).Create(t.Context(), newPod("probe"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

func (c *cluster) admittedLabel(t *testing.T, namespace, key string) string {
	pod, err := c.tryPod(t, namespace)
	require.NoError(t, err)
	return pod.Labels[key]
}

func TestEachPodCreateIsReportedOnce(t *testing.T) {
	eitherWay(t, func(t *testing.T, c *cluster) {
		namespace := c.newNamespace(t, map[string]string{"team": "vision"})
		c.applyForTest(t, libraryPolicy(t, "team-label"))
		pods := c.operator(t).CoreV1().Pods(namespace)
		create := func(t *testing.T, pod *corev1.Pod) (*corev1.Pod, Admission, error) {
			c.takeAdmissions()
			created, err := pods.Create(t.Context(), pod, metav1.CreateOptions{})
			admissions := c.takeAdmissions()
			require.Len(t, admissions, 1)
			return created, admissions[0], err
		}

		t.Run("a controller's pod has its generated name, its owner and nested times", func(t *testing.T) {
			pod := newPod("")
			pod.GenerateName = "web-"
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web", UID: "web-uid", Controller: ptr.To(true)}}
			created, got, err := create(t, pod)
			require.NoError(t, err)
			assert.Equal(t, []string{namespace, created.Name, "web-", "web-uid", "operator", ""},
				[]string{got.Namespace, got.Name, got.GenerateName, string(got.Owner), got.User, got.Rejection})

			plugins, sum := map[string]time.Duration{}, time.Duration(0)
			for _, plugin := range got.Plugins {
				plugins[plugin.Name] = plugin.Duration
				sum += plugin.Duration
			}
			assert.Len(t, plugins, len(got.Plugins), "a plugin is listed twice")
			assert.Subset(t, sortedKeys(plugins), []string{"NamespaceLifecycle", "ServiceAccount", "PodSecurity", "ResourceQuota"})
			require.Len(t, got.Policies, 1)
			policy := got.Policies[0]
			assert.IsIncreasing(t, []time.Duration{0, policy.Duration, plugins["MutatingAdmissionPolicy"], sum, got.Chain})
			// The mutation brings a second pass.
			assert.Equal(t, PolicyTiming{Name: "team-label", Duration: policy.Duration, Evaluations: 2, Matched: true, Mutated: true}, policy)
		})

		t.Run("a patch that changes nothing is no mutation", func(t *testing.T) {
			pod := newPod("labelled")
			pod.Labels = map[string]string{"team": "vision"}
			_, got, err := create(t, pod)
			require.NoError(t, err)
			assert.Equal(t, "matched", partOf("team-label", got))
		})

		for name, spoil := range map[string]func(*corev1.Pod){
			"a denial by a built-in plugin is a rejection": func(pod *corev1.Pod) { pod.Spec.PriorityClassName = "absent" },
			"an invalid pod is a rejection":                func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = "" },
		} {
			t.Run(name, func(t *testing.T) {
				pod := newPod("spoilt")
				spoil(pod)
				_, got, err := create(t, pod)
				require.EqualError(t, err, got.Rejection)
				assert.Equal(t, "spoilt", got.Name)
			})
		}

		t.Run("a name that is taken is a rejection", func(t *testing.T) {
			_, _, err := create(t, newPod("twice"))
			require.NoError(t, err)
			_, got, _ := create(t, newPod("twice"))
			assert.Equal(t, `pods "twice" already exists`, got.Rejection)
		})

		t.Run("an apply counts when it creates, and dry runs, updates and bindings do not", func(t *testing.T) {
			for _, image := range []string{"first", "second"} {
				c.apply(t, namespace, "{apiVersion: v1, kind: Pod, metadata: {name: applied}, spec: {containers: [{name: main, image: "+image+"}]}}")
			}
			_, err := c.tryPod(t, namespace)
			require.NoError(t, err)
			require.NoError(t, pods.Bind(t.Context(), &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "applied"}, Target: corev1.ObjectReference{Name: "node"}}, metav1.CreateOptions{}))
			admissions := c.takeAdmissions()
			require.Len(t, admissions, 1)
			assert.Equal(t, "applied", admissions[0].Name)
		})
	})
}

func TestAwaitAdmissionPutsChangesInForce(t *testing.T) {
	const rounds = 10
	eitherWay(t, func(t *testing.T, c *cluster) {
		namespace := c.newNamespace(t, nil)

		t.Run("a policy is created, changed and deleted", func(t *testing.T) {
			for i := range rounds {
				c.apply(t, "", labelPolicy("round", strconv.Quote(strconv.Itoa(i)), "", ""))
				require.Equal(t, strconv.Itoa(i), c.admittedLabel(t, namespace, "round"))
			}
			c.remove(t, "", labelPolicy("round", `""`, "", ""))
			assert.Empty(t, c.admittedLabel(t, namespace, "round"))
		})

		t.Run("a validating policy is created and deleted", func(t *testing.T) {
			manifest, pod := allPolicies(t)["pinned-images"], newPod("")
			floatingImage("floating")(pod)
			c.apply(t, "", manifest)
			_, err := c.admin.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{})
			require.ErrorContains(t, err, "pinned-images")
			c.remove(t, "", manifest)
			_, err = c.admin.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{})
			assert.NoError(t, err)
		})

		t.Run("a parameter of a new custom kind is changed and deleted", func(t *testing.T) {
			c.applyForTest(t, labelPolicy("colour", "params.colour",
				"paramKind: {apiVersion: params.example.com/v1, kind: Widget}", "paramRef: {name: paint, parameterNotFoundAction: Allow}"))
			_, err := c.tryPod(t, namespace)
			require.ErrorContains(t, err, "failed to find resource referenced by paramKind")

			c.apply(t, "", strings.ReplaceAll(widgetDefinition(t), "example.com", "params.example.com"))
			const paint = "{apiVersion: params.example.com/v1, kind: Widget, metadata: {name: paint}, colour: shade-%d}"
			for i := range rounds {
				c.apply(t, "", fmt.Sprintf(paint, i))
				require.Equal(t, fmt.Sprint("shade-", i), c.admittedLabel(t, namespace, "colour"))
			}
			c.remove(t, "", fmt.Sprintf(paint, 0))
			assert.Empty(t, c.admittedLabel(t, namespace, "colour"))
		})

		t.Run("a default priority class comes and goes", func(t *testing.T) {
			for i := range int32(rounds) {
				class := fmt.Sprintf("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: usual}, globalDefault: true, value: %d}", i)
				c.apply(t, "", class)
				pod, err := c.tryPod(t, namespace)
				require.NoError(t, err)
				require.Equal(t, &i, pod.Spec.Priority)
				c.remove(t, "", class)
			}
		})

		t.Run("a right is granted and withdrawn", func(t *testing.T) {
			const grant = `
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: guest}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: User, name: guest}]`
			accounts := kubernetes.NewForConfigOrDie(c.ClientConfig("guest")).CoreV1().ServiceAccounts(namespace)
			for range rounds {
				c.apply(t, namespace, grant)
				_, err := accounts.Get(t.Context(), "default", metav1.GetOptions{})
				require.NoError(t, err)
				c.remove(t, namespace, grant)
				_, err = accounts.Get(t.Context(), "default", metav1.GetOptions{})
				require.True(t, apierrors.IsForbidden(err))
			}
		})
	})
}

func TestAPolicyMutatesACustomKind(t *testing.T) {
	eitherWay(t, func(t *testing.T, c *cluster) {
		widgets := c.defineWidgets(t)
		c.applyForTest(t, strings.NewReplacer(`[""]`, "[example.com]", "[pods]", "[widgets]").Replace(labelPolicy("seen", `"yes"`, "", "")))
		widget := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Widget"}}
		// A custom kind's schema is published in the background, as on a real cluster.
		assert.EventuallyWithT(t, func(collect *assert.CollectT) {
			widget.SetName("widget")
			created, err := widgets.Create(t.Context(), widget, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			require.NoError(collect, err)
			assert.Equal(collect, "yes", created.GetLabels()["seen"])
		}, patience, 50*time.Millisecond)
	})
}

func TestTheSeedFixesTheOrderOfPolicies(t *testing.T) {
	names := strings.Fields("a b c d e f g h")
	orderOn := func(c *cluster, names []string) []string {
		for _, name := range names {
			c.applyForTest(t, labelPolicy(name, `"set"`, "", ""))
		}
		require.NoError(t, runPod(t.Context(), c.admin, c.newNamespace(t, nil), "pod"))
		admissions := c.takeAdmissions()
		var order []string
		for _, policy := range admissions[len(admissions)-1].Policies {
			order = append(order, policy.Name)
		}
		require.ElementsMatch(t, names, order)
		return order
	}
	reversed := slices.Clone(names)
	slices.Reverse(reversed)
	order := orderOn(sharedCluster(t, true), names)
	assert.Equal(t, order, orderOn(sharedCluster(t, false), reversed))
	assert.NotEqual(t, order, orderOn(ownCluster(t, Config{Shortcuts: true, Seed: 7}), names))
}
