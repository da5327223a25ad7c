package main

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/client-go/rest"
	podresourcesv1 "k8s.io/kubelet/pkg/apis/podresources/v1"
	"k8s.io/kubernetes/pkg/kubelet/apis/podresources"

	"github.com/fleetsim/fleetsim/sim/result"
)

func (s *served) endpoints(t *testing.T, args ...string) (opened []result.Endpoints) {
	t.Helper()
	require.NoError(t, json.Unmarshal(start(t, append([]string{"endpoints", "--json", "--kubeconfig", s.kubeconfig}, args...)...).exits(exitPassed).stdout.Bytes(), &opened))
	return opened
}

func (s *served) sockets(t *testing.T) []string {
	t.Helper()
	sockets, err := filepath.Glob(filepath.Join(s.temp, "*", "nodes", "*", "kubelet.sock"))
	require.NoError(t, err)
	return sockets
}

func TestPodResourcesAgreeWithTheClaims(t *testing.T) {
	s := up(t, "gpu-billing")
	for _, pods := range [][]string{{"research", "train-0", "notebook-0"}, {"serving", "embed-0", "embed-1", "chat-0", "chat-1"}, {"media", "encode-0", "encode-1"}} {
		for _, pod := range pods[1:] {
			s.waitFor(t, "create", "--namespace="+pods[0], "pod/"+pod)
		}
	}
	s.waitFor(t, "condition=Ready", "pods", "--all", "--all-namespaces")
	s.Run(t, "get", "--raw", "/fleetsim/settled")

	assert.Empty(t, s.sockets(t))
	assert.Contains(t, start(t, "endpoints", "--kubeconfig", s.kubeconfig, "mig-0", "mig-9").exits(exitBadInput).stderr.String(), `no such node: "mig-9"`)
	assert.Equal(t, []string{s.endpoints(t, "mig-0")[0].PodResourcesSocket}, s.sockets(t))

	type device struct{ namespace, claim, driver, pool, name, share string }
	var allocated, listed []device
	var claims resourcev1.ResourceClaimList
	require.NoError(t, json.Unmarshal([]byte(s.Run(t, "get", "resourceclaims", "--all-namespaces", "-o=json")), &claims))
	for _, claim := range claims.Items {
		for _, r := range claim.Status.Allocation.Devices.Results {
			d := device{claim.Namespace, claim.Name, r.Driver, r.Pool, r.Device, ""}
			if r.ShareID != nil {
				d.share = string(*r.ShareID)
			}
			allocated = append(allocated, d)
		}
	}
	held, shares, pluginCards := map[string]int{}, map[string]bool{}, map[string]bool{}
	for _, node := range s.endpoints(t, "--all") {
		client, connection, err := podresources.GetV1Client("unix://"+node.PodResourcesSocket, time.Minute, 1<<20)
		require.NoError(t, err)
		list, err := client.List(t.Context(), &podresourcesv1.ListPodResourcesRequest{})
		require.NoError(t, err)
		for _, pod := range list.GetPodResources() {
			got, err := client.Get(t.Context(), &podresourcesv1.GetPodResourcesRequest{PodNamespace: pod.GetNamespace(), PodName: pod.GetName()})
			require.NoError(t, err)
			assert.Equal(t, pod.String(), got.GetPodResources().String())
			for _, claim := range pod.GetContainers()[0].GetDynamicResources() {
				for _, r := range claim.GetClaimResources() {
					listed = append(listed, device{claim.GetClaimNamespace(), claim.GetClaimName(), r.GetDriverName(), r.GetPoolName(), r.GetDeviceName(), r.GetShareId()})
					held[pod.GetName()]++
					if r.ShareId != nil {
						shares[r.GetShareId()] = true
					}
				}
			}
			for _, card := range pod.GetContainers()[0].GetDevices() {
				held[pod.GetName()]++
				pluginCards[card.GetDeviceIds()[0]] = true
			}
		}
		require.NoError(t, connection.Close())
	}
	assert.ElementsMatch(t, allocated, listed)
	assert.Equal(t, map[string]int{"train-0": 2, "notebook-0": 1, "embed-0": 1, "embed-1": 1, "chat-0": 1, "chat-1": 1, "encode-0": 1, "encode-1": 1}, held)
	assert.Len(t, shares, 2)
	assert.Len(t, pluginCards, 2)

	s.stop(exitPassed)
	assert.Empty(t, s.sockets(t))
}

func TestTenHoursAreBilledByNamespace(t *testing.T) {
	r := start(t, "run", "gpu-billing", "--json").exits(exitPassed).result()
	assert.Equal(t, map[string]result.Namespace{
		"research": {GPUHours: new(30.0), Cost: new(120.0)},
		"serving":  {GPUHours: new(10 * (2.0/7 + 2.0/4)), Cost: new(30.0)},
		"media":    {GPUHours: new(20.0), Cost: new(20.0)},
	}, r.Namespaces)
	assert.Equal(t, result.Cost{Total: new(290.0), Allocated: new(170.0), Idle: new(120.0), WithoutGPUs: new(0.0)}, r.Cost)
}

func TestAnAgentNeedsNodesPodsAndNotNodesProxy(t *testing.T) {
	s := up(t, "kubelet-authz")
	s.waitFor(t, "create", "pod/chat-0", "pod/chat-1")
	s.waitFor(t, "condition=Ready", "pod/chat-0", "pod/chat-1")
	s.Run(t, "get", "--raw", "/fleetsim/settled")
	node := s.endpoints(t, "l4-0")[0]
	get := func(account, path string) (int, corev1.PodList) {
		token := strings.TrimSpace(s.Run(t, "create", "token", account, "--namespace=monitoring"))
		client, err := rest.HTTPClientFor(&rest.Config{BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAFile: node.KubeletCAFile}})
		require.NoError(t, err)
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, node.KubeletURL+path, nil)
		require.NoError(t, err)
		response, err := client.Do(request)
		require.NoError(t, err)
		defer func() { assert.NoError(t, response.Body.Close()) }()
		var pods corev1.PodList
		if response.StatusCode == http.StatusOK {
			require.NoError(t, json.NewDecoder(response.Body).Decode(&pods))
		}
		return response.StatusCode, pods
	}

	code, pods := get("pod-reader", "/pods")
	assert.Equal(t, http.StatusOK, code)
	require.NotEmpty(t, pods.Items)
	for _, pod := range pods.Items {
		assert.Equal(t, "l4-0", pod.Spec.NodeName)
	}
	for _, test := range []struct {
		account, path string
		want          int
	}{
		{"default", "/pods", http.StatusForbidden},
		{"pod-reader", "/configz", http.StatusForbidden},
		{"pod-reader", "/exec/default/chat-0/main", http.StatusForbidden},
		{"legacy-agent", "/pods", http.StatusOK},
		{"legacy-agent", "/exec/default/chat-0/main", http.StatusNotImplemented},
	} {
		code, _ := get(test.account, test.path)
		assert.Equal(t, test.want, code, "%s asks for %s", test.account, test.path)
	}
	s.stop(exitPassed)
}

func TestEndpointsNeedsNodesAndACluster(t *testing.T) {
	t.Setenv("KUBECONFIG", "")
	for args, want := range map[string]string{"": "either the names", "--all n": "either the names", "n": "needs --kubeconfig"} {
		assert.Contains(t, start(t, strings.Fields("endpoints "+args)...).exits(exitBadInput).stderr.String(), want)
	}
}
