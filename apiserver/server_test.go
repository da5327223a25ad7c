package apiserver

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

func TestOnlyItsOwnTokensAreAccepted(t *testing.T) {
	eitherWay(t, func(t *testing.T, c *cluster) {
		other := sharedCluster(t, !c.config.Shortcuts)
		for name, token := range map[string]string{
			"a request without a token is refused": "",
			"another server's token is refused":    other.ClientConfig("admin", "system:masters").BearerToken,
		} {
			t.Run(name, func(t *testing.T) {
				for _, config := range []*rest.Config{c.ClientConfig("admin"), c.NetworkConfig("admin")} {
					config.BearerToken = token
					_, err := kubernetes.NewForConfigOrDie(config).Discovery().ServerVersion()
					assert.True(t, apierrors.IsUnauthorized(err), "got %v", err)
				}
			})
		}
	})
}

func TestRBACIsEnforced(t *testing.T) {
	tests := []struct {
		name, user         string
		listsPods, creates bool
	}{
		{"an unknown user may do nothing", "stranger", false, false},
		{"the scheduler reads pods but does not create them", "system:kube-scheduler", true, false},
		{"a controller has upstream's role", "system:serviceaccount:kube-system:job-controller", true, true},
	}
	eitherWay(t, func(t *testing.T, c *cluster) {
		namespace := c.newNamespace(t, nil)
		for _, test := range tests {
			t.Run(test.name, func(t *testing.T) {
				pods := kubernetes.NewForConfigOrDie(c.ClientConfig(test.user)).CoreV1().Pods(namespace)
				_, err := pods.List(t.Context(), metav1.ListOptions{})
				assert.Equal(t, []bool{test.listsPods, !test.listsPods}, []bool{err == nil, apierrors.IsForbidden(err)})
				_, err = pods.Create(t.Context(), newPod("pod"), metav1.CreateOptions{})
				assert.Equal(t, []bool{test.creates, !test.creates}, []bool{err == nil, apierrors.IsForbidden(err)})
			})
		}
	})
}

func TestAServiceAccountGetsItsGroups(t *testing.T) {
	client := kubernetes.NewForConfigOrDie(sharedCluster(t, true).ClientConfig("system:serviceaccount:ml:trainer", "extra"))
	review, err := client.AuthenticationV1().SelfSubjectReviews().Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"extra", "system:authenticated", "system:serviceaccounts", "system:serviceaccounts:ml"}, review.Status.UserInfo.Groups)
}

func TestVersionIsTheLinkedRelease(t *testing.T) {
	module, err := os.ReadFile("../go.mod")
	require.NoError(t, err)
	eitherWay(t, func(t *testing.T, c *cluster) {
		version, err := kubernetes.NewForConfigOrDie(c.NetworkConfig("anybody")).Discovery().ServerVersion()
		require.NoError(t, err)
		assert.Regexp(t, `(?m)^\s*k8s.io/kubernetes `+version.GitVersion+`\b`, string(module))
		assert.True(t, strings.HasPrefix(version.GitVersion, "v"+version.Major+"."+version.Minor+"."))
	})
}

func TestOpenAPIDescribesBuiltInAndCustomKinds(t *testing.T) {
	eitherWay(t, func(t *testing.T, c *cluster) {
		c.defineWidgets(t)
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			paths, err := c.admin.Discovery().OpenAPIV3().Paths()
			require.NoError(t, err)
			require.Subset(t, sortedKeys(paths), []string{"api/v1", "apis/example.com/v1", "apis/apiregistration.k8s.io/v1"})
			core, err := paths["api/v1"].Schema(runtime.ContentTypeJSON)
			require.NoError(t, err)
			assert.True(t, strings.Contains(string(core), `"io.k8s.api.core.v1.Pod"`))

			v2, err := c.admin.Discovery().RESTClient().Get().AbsPath("/openapi/v2").SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(context.Background())
			require.NoError(t, err)
			assert.True(t, strings.Contains(string(v2), `"io.k8s.api.core.v1.Pod"`) && strings.Contains(string(v2), `"com.example.v1.Widget"`))
		}, patience, 500*time.Millisecond)
	})
}

func TestStartAndStop(t *testing.T) {
	t.Run("a folder too long for a socket path works, and stopping ends watches and the port", func(t *testing.T) {
		c := ownCluster(t, Config{Dir: filepath.Join(t.TempDir(), strings.Repeat("long", 50)), Shortcuts: true})
		namespaces, err := c.admin.CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		assert.Len(t, namespaces.Items, 4)
		watch, err := c.admin.CoreV1().Pods("").Watch(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)

		c.Stop()
		for event := range watch.ResultChan() {
			t.Errorf("unexpected %s event", event.Type)
		}
		_, err = c.admin.Discovery().ServerVersion()
		require.ErrorContains(t, err, "has stopped")
		_, err = c.listener.Accept()
		assert.ErrorIs(t, err, net.ErrClosed)
	})
	t.Run("an interrupted start returns the cause and frees the folder", func(t *testing.T) {
		dir := t.TempDir()
		ctx, cancel := context.WithCancel(t.Context())
		_, err := Start(ctx, Config{Dir: dir, Shortcuts: true, OnWrite: func(resource schema.GroupResource, _ uint64) {
			if resource.Resource == "clusterroles" {
				cancel()
			}
		}})
		require.ErrorIs(t, err, context.Canceled)
		assert.NoError(t, os.RemoveAll(dir))
	})
	t.Run("a folder that is a file is an error", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(file, nil, 0o600))
		_, err := Start(t.Context(), Config{Dir: file})
		assert.ErrorContains(t, err, "starting etcd")
	})
}

func TestAddressesInObjectsAreNeverDialed(t *testing.T) {
	var connections atomic.Int32
	target := httptest.NewUnstartedServer(http.NotFoundHandler())
	target.Config.ConnState = func(net.Conn, http.ConnState) { connections.Add(1) }
	target.StartTLS()
	defer target.Close()
	port := strconv.Itoa(target.Listener.Addr().(*net.TCPAddr).Port)

	eitherWay(t, func(t *testing.T, c *cluster) {
		namespace := c.newNamespace(t, nil)
		fill := strings.NewReplacer("URL", target.URL, "PORT", port, "NAMESPACE", namespace).Replace

		t.Run("an admission webhook fails", func(t *testing.T) {
			c.applyForTest(t, fill(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: outside}
webhooks:
- name: outside.example.com
  clientConfig: {url: "URL"}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  sideEffects: None
  admissionReviewVersions: [v1]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NAMESPACE}}`))
			assert.EventuallyWithT(t, func(collect *assert.CollectT) {
				_, err := c.admin.CoreV1().Pods(namespace).Create(t.Context(), newPod("pod"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
				assert.ErrorContains(collect, err, noConnections)
			}, patience, 10*time.Millisecond)
		})

		t.Run("a conversion webhook fails", func(t *testing.T) {
			c.applyForTest(t, fill(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.converted.example.com}
spec:
  group: converted.example.com
  names: {kind: Gadget, plural: gadgets}
  scope: Cluster
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: "URL"}}}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
  - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}`))
			assert.EventuallyWithT(t, func(collect *assert.CollectT) {
				err := c.admin.Discovery().RESTClient().Post().AbsPath("/apis/converted.example.com/v2/gadgets").SetHeader("Content-Type", runtime.ContentTypeJSON).
					Body([]byte(`{"apiVersion": "converted.example.com/v2", "kind": "Gadget", "metadata": {"name": "gadget"}}`)).Do(t.Context()).Error()
				assert.ErrorContains(collect, err, noConnections)
			}, patience, 10*time.Millisecond)
		})

		t.Run("an aggregated API stays unavailable", func(t *testing.T) {
			c.apply(t, namespace, `{apiVersion: v1, kind: Service, metadata: {name: outside}, spec: {type: ExternalName, externalName: localhost}}`)
			c.applyForTest(t, fill(`
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.outside.example.com}
spec:
  {group: outside.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 1, insecureSkipTLSVerify: true,
   service: {namespace: NAMESPACE, name: outside, port: PORT}}`))
			assert.EventuallyWithT(t, func(collect *assert.CollectT) {
				service, err := c.admin.Discovery().RESTClient().Get().AbsPath("/apis/apiregistration.k8s.io/v1/apiservices/v1.outside.example.com").DoRaw(t.Context())
				require.NoError(collect, err)
				assert.Contains(collect, string(service), noConnections)
			}, patience, 10*time.Millisecond)
		})

		t.Run("a kubelet is reached neither by proxy nor for logs", func(t *testing.T) {
			c.applyForTest(t, "{apiVersion: v1, kind: Node, metadata: {name: outside}}")
			status := fill(`{"status": {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}], "daemonEndpoints": {"kubeletEndpoint": {"Port": PORT}}}}`)
			_, err := c.admin.CoreV1().Nodes().PatchStatus(t.Context(), "outside", []byte(status))
			require.NoError(t, err)
			pod, pods := newPod("bound"), c.admin.CoreV1().Pods(c.newNamespace(t, nil))
			pod.Spec.NodeName = "outside"
			_, err = pods.Create(t.Context(), pod, metav1.CreateOptions{})
			require.NoError(t, err)

			assert.ErrorContains(t, pods.GetLogs("bound", &corev1.PodLogOptions{}).Do(t.Context()).Error(), noConnections)
			assert.ErrorContains(t, c.admin.CoreV1().RESTClient().Get().AbsPath("/api/v1/nodes/outside/proxy/").Do(t.Context()).Error(), noConnections)
		})
	})
	assert.Zero(t, connections.Load())
}
