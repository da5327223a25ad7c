package endpoint

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	podresourcesv1 "k8s.io/kubelet/pkg/apis/podresources/v1"
	podapi "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/fleetsim/fleetsim/nodes/gpu"
)

// devicePlugin decides which of a node's nvidia.com/gpu each container has. Nothing else depends on the
// choice, so it is made when a pod is first asked about. It then stands until the pod ends.
type devicePlugin struct {
	node *node

	mu sync.Mutex
	// grants are by pod UID.
	grants map[string]grant
}

type grant struct {
	// cards includes those that only an init container used, which the device manager keeps until the pod ends.
	cards       []int
	byContainer map[string][]int
}

func cardsIn(resources corev1.ResourceList) int {
	quantity := resources[gpu.ResourceName]
	return int(quantity.Value())
}

func (p *devicePlugin) allCards() []int {
	cards := make([]int, cardsIn(p.node.allocatable()))
	for i := range cards {
		cards[i] = i
	}
	return cards
}

func (p *devicePlugin) GetAllocatableDevices() []*podresourcesv1.ContainerDevices {
	return p.describe(p.allCards())
}

func (p *devicePlugin) GetDevices(podUID, container string) []*podresourcesv1.ContainerDevices {
	// Upstream's Get, unlike its List, does not ask for an update first.
	p.UpdateAllocatedDevices()
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.describe(p.grants[podUID].byContainer[container])
}

func (p *devicePlugin) UpdateAllocatedDevices() {
	free := p.allCards()
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.grants
	if p.grants = map[string]grant{}; len(free) == 0 {
		return
	}
	pods := p.node.GetActivePods()
	for _, pod := range pods {
		if kept, ok := before[string(pod.UID)]; ok {
			p.grants[string(pod.UID)] = kept
		}
	}
	for _, kept := range p.grants {
		free = slices.DeleteFunc(free, func(card int) bool { return slices.Contains(kept.cards, card) })
	}
	for _, pod := range pods {
		if _, has := p.grants[string(pod.UID)]; has {
			continue
		}
		if need := cardsIn(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})); need <= len(free) {
			p.grants[string(pod.UID)], free = newGrant(pod, free[:need]), free[need:]
		}
	}
}

// newGrant follows Allocate in pkg/kubelet/cm/devicemanager/manager.go: containers that run side by side
// have cards of their own, and reuse those of init containers that have finished.
func newGrant(pod *corev1.Pod, cards []int) grant {
	g := grant{cards: cards, byContainer: map[string][]int{}}
	for container, kind := range podapi.ContainerIter(&pod.Spec, podapi.InitContainers|podapi.Containers) {
		if kind == podapi.Containers || podapi.IsRestartableInitContainer(container) {
			count := min(cardsIn(container.Resources.Requests), len(cards))
			g.byContainer[container.Name], cards = cards[:count], cards[count:]
		}
	}
	return g
}

// describe gives each card an entry of its own, as pkg/kubelet/cm/container_manager.go does.
func (p *devicePlugin) describe(cards []int) (devices []*podresourcesv1.ContainerDevices) {
	for _, card := range cards {
		devices = append(devices, &podresourcesv1.ContainerDevices{ResourceName: gpu.ResourceName, DeviceIds: []string{gpu.CardUUID(p.node.address.Node, card)}})
	}
	return devices
}
