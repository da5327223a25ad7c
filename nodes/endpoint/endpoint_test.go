package endpoint_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	kubeletconfig "k8s.io/kubelet/config/v1beta1"
	podresourcesv1 "k8s.io/kubelet/pkg/apis/podresources/v1"
	"k8s.io/kubernetes/pkg/kubelet/apis/podresources"

	"github.com/fleetsim/fleetsim/apiserver"
	"github.com/fleetsim/fleetsim/nodes"
	"github.com/fleetsim/fleetsim/nodes/endpoint"
	"github.com/fleetsim/fleetsim/nodes/gpu"
)

// bench is an API server with endpoints. It has no scheduler or kubelet, so the tests write what those would.
type bench struct {
	kubernetes.Interface
	config    endpoint.Config
	endpoints *endpoint.Server
	token     string
	down      atomic.Bool
}

func TestEndpoints(t *testing.T) {
	klog.SetLogger(logr.Discard())
	// t.TempDir's long names would overflow the path of a Unix socket.
	dir, err := os.MkdirTemp("", "endpoint")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	server, err := apiserver.Start(t.Context(), apiserver.Config{Dir: dir, Shortcuts: true})
	require.NoError(t, err)
	t.Cleanup(server.Stop)

	admin := server.ClientConfig("admin", "system:masters")
	b := &bench{Interface: kubernetes.NewForConfigOrDie(admin), token: admin.BearerToken}
	b.config = endpoint.Config{
		Client: b.Interface, Informers: informers.NewSharedInformerFactory(b.Interface, 0), DRA: true,
		Dir: filepath.Join(dir, "nodes"), Failed: func(string) bool { return b.down.Load() },
	}
	b.endpoints, err = endpoint.New(b.config)
	require.NoError(t, err)
	b.config.Informers.Start(t.Context().Done())
	b.account(t, "default")

	t.Run("a container lists the claims that it refers to, once they are prepared", b.testClaims)
	t.Run("a device plugin's card has one holder, who keeps it", b.testDevicePlugin)
	t.Run("each path asks for the subresources in pkg/kubelet/server/auth.go", b.testAuthorization)
	t.Run("the kubelet describes its own node", b.testDocuments)
	t.Run("endpoints are private, and last from Open until their node goes", b.testLifetime)

	require.NoError(t, b.endpoints.Close())
	assert.NoDirExists(t, b.config.Dir)
	_, err = b.endpoints.Open(t.Context())
	assert.ErrorIs(t, err, os.ErrClosed)
}

// eventually polls more slowly than the socket's limit of 100 calls a second. Its deadline is only a watchdog.
func eventually(t *testing.T, check func(c *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, time.Minute, 50*time.Millisecond)
}

func (b *bench) open(t *testing.T, name string, cards *gpu.Spec) (endpoint.Address, podresourcesv1.PodResourcesListerClient) {
	t.Helper()
	_, err := b.CoreV1().Nodes().Create(t.Context(), nodes.Pool{Name: "pool", Pods: 42, GPU: cards}.Node(name), metav1.CreateOptions{})
	require.NoError(t, err)
	var opened []endpoint.Address
	eventually(t, func(c *assert.CollectT) {
		opened, err = b.endpoints.Open(t.Context(), name)
		assert.NoError(c, err)
	})
	client, connection, err := podresources.GetV1Client("unix://"+opened[0].Socket, time.Minute, 1<<20)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, connection.Close()) })
	return opened[0], client
}

func (b *bench) account(t *testing.T, name string) (token string) {
	t.Helper()
	accounts := b.CoreV1().ServiceAccounts("default")
	_, err := accounts.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	require.NoError(t, err)
	issued, err := accounts.CreateToken(t.Context(), name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	require.NoError(t, err)
	return issued.Status.Token
}

func (b *bench) addPod(t *testing.T, name string, spec corev1.PodSpec) {
	t.Helper()
	_, err := b.CoreV1().Pods("default").Create(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, metav1.CreateOptions{})
	require.NoError(t, err)
}

func (b *bench) setPhase(t *testing.T, name string, phase corev1.PodPhase) {
	t.Helper()
	pod, err := b.CoreV1().Pods("default").Get(t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	pod.Status.Phase = phase
	_, err = b.CoreV1().Pods("default").UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
	require.NoError(t, err)
}

func container(name string, cards int64, claims ...corev1.ResourceClaim) corev1.Container {
	c := corev1.Container{Name: name, Image: "image", Resources: corev1.ResourceRequirements{Claims: claims}}
	if cards > 0 {
		c.Resources.Limits = corev1.ResourceList{gpu.ResourceName: *resource.NewQuantity(cards, resource.DecimalSI)}
	}
	return c
}

// awaitListing compares List with the devices of each pod/container.
func awaitListing(t *testing.T, client podresourcesv1.PodResourcesListerClient, want map[string][]string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		list, err := client.List(t.Context(), &podresourcesv1.ListPodResourcesRequest{})
		require.NoError(c, err)
		got := map[string][]string{}
		for _, pod := range list.GetPodResources() {
			for _, listed := range pod.GetContainers() {
				var devices []string
				for _, card := range listed.GetDevices() {
					devices = append(devices, card.GetDeviceIds()...)
				}
				for _, claim := range listed.GetDynamicResources() {
					for _, d := range claim.GetClaimResources() {
						devices = append(devices, fmt.Sprintf("%s %s, %d CDI", claim.GetClaimName(), d.GetDeviceName(), len(d.GetCdiDevices())))
					}
				}
				got[pod.GetName()+"/"+listed.GetName()] = devices
			}
		}
		assert.Equal(c, want, got)
	})
}

func (b *bench) testClaims(t *testing.T) {
	_, client := b.open(t, "dra", nil)
	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: "pair"}}
	allocation := &resourcev1.AllocationResult{}
	for i, request := range []string{"first", "second"} {
		claim.Spec.Devices.Requests = append(claim.Spec.Devices.Requests, resourcev1.DeviceRequest{Name: request, Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: "any"}})
		allocation.Devices.Results = append(allocation.Devices.Results, resourcev1.DeviceRequestAllocationResult{Request: request, Driver: gpu.Driver, Pool: "dra", Device: fmt.Sprint("gpu-", i)})
	}
	claim, err := b.ResourceV1().ResourceClaims("default").Create(t.Context(), claim, metav1.CreateOptions{})
	require.NoError(t, err)
	claim.Status.Allocation = allocation
	_, err = b.ResourceV1().ResourceClaims("default").UpdateStatus(t.Context(), claim, metav1.UpdateOptions{})
	require.NoError(t, err)
	b.addPod(t, "p", corev1.PodSpec{
		NodeName: "dra", ResourceClaims: []corev1.PodResourceClaim{{Name: "cards", ResourceClaimName: &claim.Name}},
		Containers: []corev1.Container{container("user", 0, corev1.ResourceClaim{Name: "cards", Request: "first"}), container("bystander", 0)},
	})
	awaitListing(t, client, map[string][]string{"p/user": nil, "p/bystander": nil})

	// GetContainerClaimInfos ignores the request, and GetDynamicResources lets CDI names pile up.
	b.setPhase(t, "p", corev1.PodRunning)
	awaitListing(t, client, map[string][]string{"p/user": {"pair gpu-0, 1 CDI", "pair gpu-1, 2 CDI"}, "p/bystander": nil})

	b.setPhase(t, "p", corev1.PodSucceeded)
	awaitListing(t, client, map[string][]string{})
	ended, err := client.Get(t.Context(), &podresourcesv1.GetPodResourcesRequest{PodNamespace: "default", PodName: "p"})
	require.NoError(t, err)
	assert.Empty(t, ended.GetPodResources().GetContainers()[0].GetDynamicResources())
	_, err = client.Get(t.Context(), &podresourcesv1.GetPodResourcesRequest{PodNamespace: "other", PodName: "p"})
	assert.ErrorContains(t, err, "pod p in namespace other not found")
}

func (b *bench) testDevicePlugin(t *testing.T) {
	_, client := b.open(t, "plugin", &gpu.Spec{Model: "L4", Count: 5, Mode: gpu.Plugin})
	cards := func(indexes ...int) (ids []string) {
		for _, i := range indexes {
			ids = append(ids, gpu.CardUUID("plugin", i))
		}
		return ids
	}
	sidecar := container("sidecar", 1)
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	// The init container needs three, of which the others reuse two.
	b.addPod(t, "a", corev1.PodSpec{NodeName: "plugin", InitContainers: []corev1.Container{container("init", 3), sidecar}, Containers: []corev1.Container{container("main", 1)}})
	b.addPod(t, "b", corev1.PodSpec{NodeName: "plugin", Containers: []corev1.Container{container("main", 1)}})
	awaitListing(t, client, map[string][]string{"a/sidecar": cards(0), "a/main": cards(1), "b/main": cards(3)})

	b.setPhase(t, "a", corev1.PodFailed)
	b.addPod(t, "c", corev1.PodSpec{NodeName: "plugin", Containers: []corev1.Container{container("main", 4)}})
	b.addPod(t, "d", corev1.PodSpec{NodeName: "plugin", Containers: []corev1.Container{container("surplus", 1)}})
	awaitListing(t, client, map[string][]string{"b/main": cards(3), "c/main": cards(0, 1, 2, 4), "d/surplus": nil})

	all, err := client.GetAllocatableResources(t.Context(), &podresourcesv1.AllocatableResourcesRequest{})
	require.NoError(t, err)
	require.Len(t, all.GetDevices(), 5)
	assert.Equal(t, "nvidia.com/gpu", all.GetDevices()[4].GetResourceName())
	assert.Equal(t, cards(4), all.GetDevices()[4].GetDeviceIds())
}

func call(ctx context.Context, t require.TestingT, address endpoint.Address, token, methodAndPath string) (code int, body string) {
	client, err := rest.HTTPClientFor(&rest.Config{BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAFile: address.CAFile}})
	require.NoError(t, err)
	method, path, _ := strings.Cut(methodAndPath, " ")
	request, err := http.NewRequestWithContext(ctx, method, address.URL+path, nil)
	require.NoError(t, err)
	response, err := client.Do(request)
	require.NoError(t, err)
	defer func() { assert.NoError(t, response.Body.Close()) }()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(text)
}

func (b *bench) testAuthorization(t *testing.T) {
	address, _ := b.open(t, "guarded", nil)
	other, _ := b.open(t, "other", nil)
	const served, unsimulated = http.StatusOK, http.StatusNotImplemented
	requests := map[string]int{
		"GET /pods": served, "GET /healthz": served, "GET /healthz/ping": served, "GET /configz": served,
		"GET /runningpods/": unsimulated, "GET /metrics": unsimulated, "GET /exec/a/b/c": unsimulated, "POST /pods": unsimulated,
	}
	for subresource, allowed := range map[string][]string{
		"pods":    {"GET /pods", "GET /runningpods/"},
		"healthz": {"GET /healthz", "GET /healthz/ping"},
		"configz": {"GET /configz"},
		"metrics": {"GET /metrics"},
		"proxy":   {"GET /pods", "GET /runningpods/", "GET /healthz", "GET /healthz/ping", "GET /configz", "GET /exec/a/b/c"},
	} {
		t.Run("get on nodes/"+subresource, func(t *testing.T) {
			token, name := b.account(t, subresource), metav1.ObjectMeta{Name: "only-" + subresource}
			expect := func(want int) {
				eventually(t, func(c *assert.CollectT) {
					code, body := call(t.Context(), c, address, token, allowed[0])
					assert.Equal(c, want, code, body)
				})
			}
			expect(http.StatusForbidden)
			_, err := b.RbacV1().ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: name, Rules: []rbacv1.PolicyRule{
				{Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{"nodes/" + subresource}, ResourceNames: []string{"guarded"}},
			}}, metav1.CreateOptions{})
			require.NoError(t, err)
			_, err = b.RbacV1().ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
				ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name.Name},
				Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "default", Name: subresource}},
			}, metav1.CreateOptions{})
			require.NoError(t, err)
			expect(requests[allowed[0]])

			var passed []string
			for request, want := range requests {
				if code, _ := call(t.Context(), t, address, token, request); code != http.StatusForbidden {
					assert.Equal(t, want, code, request)
					passed = append(passed, request)
				}
			}
			assert.ElementsMatch(t, allowed, passed)
			_, refusal := call(t.Context(), t, other, token, "GET /pods")
			assert.Equal(t, "Forbidden (user=system:serviceaccount:default:"+subresource+", verb=get, resource=nodes, subresource(s)=[pods proxy])\n", refusal)

			require.NoError(t, b.RbacV1().ClusterRoleBindings().Delete(t.Context(), name.Name, metav1.DeleteOptions{}))
			expect(http.StatusForbidden)
		})
	}
	for _, token := range []string{"", "made-up"} {
		code, _ := call(t.Context(), t, address, token, "GET /healthz")
		assert.Equal(t, http.StatusUnauthorized, code, "token %q", token)
	}
}

func (b *bench) testDocuments(t *testing.T) {
	address, _ := b.open(t, "described", nil)
	for name, node := range map[string]string{"here": "described", "there": "elsewhere"} {
		b.addPod(t, name, corev1.PodSpec{NodeName: node, Containers: []corev1.Container{container("main", 0)}})
	}
	eventually(t, func(c *assert.CollectT) {
		var pods corev1.PodList
		_, body := call(t.Context(), c, address, b.token, "GET /pods")
		require.NoError(c, json.Unmarshal([]byte(body), &pods), body)
		require.Len(c, pods.Items, 1)
		assert.Equal(c, "PodList here", pods.Kind+" "+pods.Items[0].Name)
	})
	var configz map[string]kubeletconfig.KubeletConfiguration
	_, body := call(t.Context(), t, address, b.token, "GET /configz")
	require.NoError(t, json.Unmarshal([]byte(body), &configz))
	config := configz["kubeletconfig"]
	assert.EqualValues(t, 42, config.MaxPods)
	assert.Equal(t, kubeletconfig.KubeletAuthorizationModeWebhook, config.Authorization.Mode)
	assert.Equal(t, address.URL, fmt.Sprintf("https://%s:%d", config.Address, config.Port))
	_, body = call(t.Context(), t, address, b.token, "GET /healthz")
	assert.Equal(t, "ok", body)
}

func (b *bench) testLifetime(t *testing.T) {
	name := strings.Repeat("long.", 12) + "x"
	address, client := b.open(t, name, nil)
	assert.Regexp(t, `^https://127\.0\.0\.1:\d+$`, address.URL)
	for path, want := range map[string]os.FileMode{address.Socket: 0o600, filepath.Dir(address.Socket): 0o700} {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Equal(t, want, info.Mode().Perm(), path)
	}
	again, err := b.endpoints.Open(t.Context(), name, name)
	require.NoError(t, err)
	assert.Equal(t, []endpoint.Address{address, address}, again)
	_, err = b.endpoints.Open(t.Context(), name, "absent")
	require.ErrorIs(t, err, endpoint.ErrUnknownNode)

	b.down.Store(true)
	_, err = client.List(t.Context(), &podresourcesv1.ListPodResourcesRequest{})
	assert.Equal(t, codes.Unavailable, status.Code(err))
	code, _ := call(t.Context(), t, address, b.token, "GET /healthz")
	assert.Equal(t, http.StatusServiceUnavailable, code)
	b.down.Store(false)
	awaitListing(t, client, map[string][]string{})

	deep := b.config
	deep.Dir, deep.Informers = b.config.Dir+strings.Repeat("x", 100), informers.NewSharedInformerFactory(b.Interface, 0)
	cramped, err := endpoint.New(deep)
	require.NoError(t, err)
	deep.Informers.Start(t.Context().Done())
	deep.Informers.WaitForCacheSync(t.Context().Done())
	_, err = cramped.Open(t.Context(), name)
	require.ErrorContains(t, err, "set TMPDIR to a shorter folder")

	require.NoError(t, b.CoreV1().Nodes().Delete(t.Context(), name, metav1.DeleteOptions{}))
	eventually(t, func(c *assert.CollectT) { assert.NoDirExists(c, filepath.Dir(address.Socket)) })
}
