// Package models stands in for the timers that upstream's controllers keep on the wall clock.
//
// On the virtual clock a model acts when its timer fires. On the real clock the controller itself
// acts, and the model only says that it is still to come, so that the run does not end before it.
package models

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/pkg/controller"

	"github.com/fleetsim/fleetsim/sim/internal/clock"
)

// Env is what every model works with.
type Env struct {
	Client    kubernetes.Interface
	Informers informers.SharedInformerFactory
	Clock     clock.Clock
	// Acting is true on the virtual clock.
	Acting bool
}

// controllerSlack is how long past a deadline a real controller is given to act.
const controllerSlack = 5 * time.Second

// podsByNode looks up the pods bound to a node.
type podsByNode struct{ indexer cache.Indexer }

func indexPodsByNode(factory informers.SharedInformerFactory) (podsByNode, error) {
	informer := factory.Core().V1().Pods().Informer()
	return podsByNode{informer.GetIndexer()}, controller.AddPodNodeNameIndexer(informer)
}

func (p podsByNode) on(node string) []*corev1.Pod {
	// The only error is for an index that does not exist.
	objects, _ := p.indexer.ByIndex(controller.PodNodeNameKeyIndex, node)
	pods := make([]*corev1.Pod, len(objects))
	for i, object := range objects {
		pods[i] = object.(*corev1.Pod)
	}
	return pods
}
