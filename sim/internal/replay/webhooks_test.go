package replay_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/fleetsim/fleetsim/apiserver"
	"github.com/fleetsim/fleetsim/fixtures"
	"github.com/fleetsim/fleetsim/sim/internal/apply"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/webhook"
	"github.com/fleetsim/fleetsim/sim/result"
)

// variedPods take each branch of each library policy. Every one also gets a plain container.
var variedPods = map[string]string{
	"plain":            `{}`,
	"exempt":           `{metadata: {labels: {fleetsim.io/security: exempt, fleetsim.io/sidecar: none, team: other}}}`,
	"already-labelled": `{metadata: {labels: {team: vision}}, spec: {hostUsers: true, securityContext: {runAsUser: 7}}}`,
	"own-security": `{spec: {securityContext: {seccompProfile: {type: Localhost, localhostProfile: p}}, containers: [
		{name: a, image: i, securityContext: {privileged: true}}, {name: b, image: i, securityContext: {allowPrivilegeEscalation: true}},
		{name: c, image: i, securityContext: {runAsUser: 7}}]}}`,
	"own-resources": `{spec: {containers: [{name: a, image: i, resources: {requests: {memory: 8Gi}}},
		{name: b, image: i, resources: {limits: {memory: 2Gi}}}, {name: c, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]}}`,
	"pod-level-limit": `{spec: {resources: {limits: {memory: 8Gi}}}}`,
	"claim":           `{spec: {hostPID: true, resourceClaims: [{name: gpu, resourceClaimName: gpu}]}}`,
	"tolerant":        `{spec: {hostIPC: true, resourceClaims: [{name: gpu, resourceClaimName: gpu}], tolerations: [{key: nvidia.com/gpu, operator: Exists}]}}`,
	"host-network":    `{spec: {hostNetwork: true, initContainers: [{name: metrics-exporter, image: own}]}}`,
	"block-device": `{spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: v}}],
		initContainers: [{name: first, image: i, volumeDevices: [{name: v, devicePath: /dev/v}]}, {name: second, image: i}]}}`,
	"windows": `{metadata: {labels: {fleetsim.io/security: exempt, fleetsim.io/sidecar: none}}, spec: {os: {name: windows}}}`,
}

func TestWebhookAndPoliciesGiveTheSamePod(t *testing.T) {
	ctx := t.Context()
	server, err := apiserver.Start(ctx, apiserver.Config{Dir: t.TempDir(), Shortcuts: true, CallWebhook: func(netip.AddrPort) bool { return true }})
	require.NoError(t, err)
	defer server.Stop()
	admin := server.ClientConfig("admin", "system:masters")
	client := kubernetes.NewForConfigOrDie(admin)
	applier, err := apply.New(admin)
	require.NoError(t, err)

	for kind, labels := range map[string]map[string]string{"team": {"team": "vision"}, "exempt": {"fleetsim.io/security": "exempt"}} {
		byPolicy, byWebhook := kind+"-policy", kind+"-webhook"
		for _, name := range []string{byPolicy, byWebhook} {
			_, err := client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}, metav1.CreateOptions{})
			require.NoError(t, err)
			account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}, AutomountServiceAccountToken: new(false)}
			_, err = client.CoreV1().ServiceAccounts(name).Create(ctx, account, metav1.CreateOptions{})
			require.NoError(t, err)
		}
		rival, err := webhook.Start(webhook.Config{
			Name: kind + ".example.com", Policies: fixtures.PolicyNames(), Namespace: byWebhook, Timeout: 30 * time.Second, FailurePolicy: "Fail",
			NamespaceLabels: func(context.Context, string) (map[string]string, error) { return labels, nil },
		})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, rival.Close()) })
		_, err = client.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(ctx, rival.Configuration(), metav1.CreateOptions{})
		require.NoError(t, err)
		text := fmt.Sprintf("%smanifests: [{library: [%s], namespace: %s}]", header, strings.Join(fixtures.PolicyNames(), ", "), byPolicy)
		s, err := scenario.Parse("test.yaml", []byte(text), ".", scenario.Options{})
		require.NoError(t, err)
		for _, object := range s.Manifests {
			require.NoError(t, applier.Apply(ctx, object))
		}
		require.NoError(t, server.AwaitAdmission(ctx))

		for name, text := range variedPods {
			t.Run(name+" in the namespace "+kind, func(t *testing.T) {
				pod := &corev1.Pod{}
				require.NoError(t, yaml.UnmarshalStrict([]byte(strings.ReplaceAll(text, "\t", " ")), pod))
				pod.Name, pod.Spec.Containers = name, append(pod.Spec.Containers, corev1.Container{Name: "main", Image: "i"})
				want, err := client.CoreV1().Pods(byPolicy).Create(ctx, pod, metav1.CreateOptions{})
				require.NoError(t, err)
				got, err := client.CoreV1().Pods(byWebhook).Create(ctx, pod, metav1.CreateOptions{})
				require.NoError(t, err)
				assert.Equal(t, want.Spec, got.Spec)
				assert.Equal(t, want.Labels, got.Labels)
				assert.Equal(t, want.Annotations, got.Annotations)
				if name == "plain" {
					assert.Len(t, got.Spec.InitContainers, 1, "neither did anything")
				}
			})
		}
	}
}

func findingKinds(r *result.Result) (kinds []string) {
	for _, f := range r.Findings {
		kinds = append(kinds, f.Kind)
	}
	return kinds
}

func TestAnOutageUnderEachFailurePolicy(t *testing.T) {
	// Pods arrive at 0 to 9 s, so those of 3, 4, 5 and 6 s meet the outage.
	r := play(t, `clock: virtual
fleet: [{name: cpu, count: 1}]
manifests: [{apiVersion: v1, kind: Namespace, metadata: {name: closed, labels: {team: vision}}}]
webhooks:
- {name: closed, library: team-label, namespace: closed}
- {name: open, library: sidecar, namespace: open, failurePolicy: Ignore}
- {name: idle, library: sidecar, namespace: nowhere}
workloads:
- {name: closed, namespace: closed, count: 10, arrival: {rate: 1/s}}
- {name: open, namespace: open, count: 10, arrival: {rate: 1/s}}
events:
- {at: 3s, failWebhook: {name: closed}}
- {at: 3s, failWebhook: {name: open}}
- {at: 7s, recoverWebhook: {name: closed}}
- {at: 7s, recoverWebhook: {name: open}}
`).result
	assert.Equal(t, map[string]result.Webhook{
		"closed": {Count: 10, Mutated: 6, Failed: 4}, "open": {Count: 10, Mutated: 6, Ignored: 4}, "idle": {},
	}, r.Admission.Webhooks)
	assert.Equal(t, result.Pods{Submitted: 10, Running: 6, Rejected: 4}, r.Workloads["closed"].Pods)
	assert.Equal(t, result.Pods{Submitted: 10, Running: 10}, r.Workloads["open"].Pods)
	assert.Subset(t, findingKinds(r), []string{"denied", "ignoredWebhook", "uncalledWebhook"})
}

func TestAUsersOwnWebhookIsCalledOnlyOnRequest(t *testing.T) {
	own := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&review))
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: review.Request.Name != "web-1", Result: &metav1.Status{Code: http.StatusInternalServerError, Message: "not that one"},
		}
		assert.NoError(t, json.NewEncoder(w).Encode(review))
	}))
	defer own.Close()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: own.Certificate().Raw})
	body := fmt.Sprintf(`fleet: [{name: cpu, count: 1}]
webhooks: [{name: slow, library: sidecar, delay: 30ms}]
workloads: [{name: web, count: 3}]
manifests:
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingWebhookConfiguration
  metadata: {name: own}
  webhooks:
  - name: own.example.com
    clientConfig: {url: %q, caBundle: %s}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
    sideEffects: None
    admissionReviewVersions: [v1]
`, own.URL, base64.StdEncoding.EncodeToString(authority))

	skipped := play(t, body).result
	assert.Equal(t, 3, skipped.Pods.Running)
	assert.Contains(t, findingKinds(skipped), "skippedObject")
	assert.NotContains(t, skipped.Admission.Webhooks, "own.example.com")

	called := play(t, body, "cluster.callWebhooks=true").result
	assert.Equal(t, result.Pods{Submitted: 3, Running: 2, Rejected: 1}, called.Pods)
	figures := called.Admission.Webhooks["own.example.com"]
	require.NotNil(t, figures.P50Ms)
	figures.Latency = result.Latency{}
	assert.Equal(t, result.Webhook{Count: 3, Denied: 1}, figures)
	assert.GreaterOrEqual(t, *called.Admission.Webhooks["slow"].P50Ms, 30.0)
}
