package endpoint

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	podresourcesv1 "k8s.io/kubelet/pkg/apis/podresources/v1"
	podresourcesv1alpha1 "k8s.io/kubelet/pkg/apis/podresources/v1alpha1"
	podapi "k8s.io/kubernetes/pkg/api/v1/pod"
	kubeletgrpc "k8s.io/kubernetes/pkg/kubelet/apis/grpc"
	"k8s.io/kubernetes/pkg/kubelet/apis/podresources"
)

// podResourcesServer stands in for ListenAndServePodResources in pkg/kubelet/server/server.go,
// which cannot be stopped and exits the process on an error.
func (n *node) podResourcesServer(ctx context.Context) *grpc.Server {
	server := grpc.NewServer(
		kubeletgrpc.WithRateLimiter(ctx, "podresources", podresources.DefaultQPS, podresources.DefaultBurstTokens),
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			if why := n.failure(); why != "" {
				return nil, status.Error(codes.Unavailable, why)
			}
			return next(ctx, request)
		}),
	)
	providers := podresources.PodResourcesProviders{Pods: n, Devices: &devicePlugin{node: n}, Cpus: unpinned{}, Memory: unpinned{}, DynamicResources: n}
	podresourcesv1.RegisterPodResourcesListerServer(server, podresources.NewV1PodResourcesServer(ctx, providers))
	podresourcesv1alpha1.RegisterPodResourcesListerServer(server, podresources.NewV1alpha1PodResourcesServer(providers))
	return server
}

// unpinned is the CPU and memory managers under their default policy, which sets nothing aside.
type unpinned struct{}

func (unpinned) GetCPUs(_, _ string) []int64                             { return nil }
func (unpinned) GetAllocatableCPUs() []int64                             { return nil }
func (unpinned) GetMemory(_, _ string) []*podresourcesv1.ContainerMemory { return nil }
func (unpinned) GetAllocatableMemory() []*podresourcesv1.ContainerMemory { return nil }

func (n *node) GetActivePods() []*corev1.Pod {
	return slices.DeleteFunc(n.GetPods(), podapi.IsPodTerminal)
}

func (n *node) GetPodByName(namespace, name string) (*corev1.Pod, bool) {
	for _, pod := range n.GetPods() {
		if pod.Namespace == namespace && pod.Name == name {
			return pod, true
		}
	}
	return nil, false
}

// GetDynamicResources follows its namesake in pkg/kubelet/cm/container_manager_linux.go.
func (n *node) GetDynamicResources(pod *corev1.Pod, container *corev1.Container) []*podresourcesv1.DynamicResource {
	if n.server.claims == nil || !claimsPrepared(pod) {
		return nil
	}
	var resources []*podresourcesv1.DynamicResource
	for _, name := range claimsOf(pod, container) {
		claim, err := n.server.claims.ResourceClaims(pod.Namespace).Get(name)
		if err != nil || claim.Status.Allocation == nil {
			return nil
		}
		resources = append(resources, &podresourcesv1.DynamicResource{ClaimName: name, ClaimNamespace: pod.Namespace, ClaimResources: devicesOf(claim)})
	}
	return resources
}

// claimsPrepared goes by the sandbox, which a kubelet makes only after it has prepared the pod's claims.
func claimsPrepared(pod *corev1.Pod) bool {
	_, sandbox := podapi.GetPodCondition(&pod.Status, corev1.PodReadyToStartContainers)
	return pod.Status.Phase == corev1.PodRunning || !podapi.IsPodTerminal(pod) && sandbox != nil && sandbox.Status == corev1.ConditionTrue
}

// claimsOf follows GetContainerClaimInfos in pkg/kubelet/cm/dra/manager.go, which names a whole
// claim even if the container uses only one of its requests.
func claimsOf(pod *corev1.Pod, container *corev1.Container) (names []string) {
	for _, reference := range pod.Spec.ResourceClaims {
		if !slices.ContainsFunc(container.Resources.Claims, func(c corev1.ResourceClaim) bool { return c.Name == reference.Name }) {
			continue
		}
		name, _, err := resourceclaim.Name(pod, &reference)
		if err != nil {
			return nil
		}
		if name != nil {
			names = append(names, *name)
		}
	}
	extended := pod.Status.ExtendedResourceClaimStatus
	if extended != nil && slices.ContainsFunc(extended.RequestMappings, func(m corev1.ContainerExtendedResourceRequest) bool { return m.ContainerName == container.Name }) {
		names = append(names, extended.ResourceClaimName)
	}
	return names
}

func devicesOf(claim *resourcev1.ResourceClaim) (devices []*podresourcesv1.ClaimResource) {
	// Upstream never empties this list between one driver's devices, so each repeats the names of those before it.
	cdi := map[string][]*podresourcesv1.CDIDevice{}
	for _, result := range claim.Status.Allocation.Devices.Results {
		cdi[result.Driver] = append(cdi[result.Driver], &podresourcesv1.CDIDevice{Name: fmt.Sprintf("k8s.%s/claim=%s-%s", result.Driver, claim.UID, result.Device)})
		devices = append(devices, &podresourcesv1.ClaimResource{
			DriverName: result.Driver, PoolName: result.Pool, DeviceName: result.Device, ShareId: (*string)(result.ShareID), CdiDevices: cdi[result.Driver],
		})
	}
	return devices
}
