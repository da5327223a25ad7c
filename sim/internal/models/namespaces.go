package models

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/controller/namespace/deletion"
)

// Namespaces empties deleted namespaces with upstream's own deleter, without the pauses of five
// seconds and more that the namespace controller takes between its passes.
type Namespaces struct {
	env      Env
	lister   corelisters.NamespaceLister
	metadata metadata.Interface
	writes   func() int64
	deleter  deletion.NamespacedResourcesDeleterInterface
}

// NewNamespaces must be called before the informers start. Writes counts the cluster's writes.
func NewNamespaces(env Env, client metadata.Interface, writes func() int64) *Namespaces {
	return &Namespaces{env: env, metadata: client, writes: writes, lister: env.Informers.Core().V1().Namespaces().Lister()}
}

func (n *Namespaces) terminating() (found []*corev1.Namespace) {
	all, _ := n.lister.List(labels.Everything())
	for _, namespace := range all {
		if namespace.DeletionTimestamp != nil {
			found = append(found, namespace)
		}
	}
	return found
}

// Awaited names a namespace whose pods the real controller has yet to delete, or gives "".
func (n *Namespaces) Awaited() string {
	if n.env.Acting {
		return ""
	}
	for _, namespace := range n.terminating() {
		if len(namespace.Status.Conditions) == 0 {
			return "the emptying of namespace " + namespace.Name
		}
	}
	return ""
}

// React makes one pass over each deleted namespace. The cluster must be settled.
func (n *Namespaces) React(ctx context.Context) (acted bool, err error) {
	if !n.env.Acting {
		return false, nil
	}
	before := n.writes()
	for _, namespace := range n.terminating() {
		if n.deleter == nil {
			core := n.env.Client.CoreV1()
			n.deleter = deletion.NewNamespacedResourcesDeleter(ctx, core.Namespaces(), n.metadata, core,
				n.env.Client.Discovery().ServerPreferredNamespacedResources, corev1.FinalizerKubernetes)
		}
		// It reports content that is left as an error, and in the namespace's conditions.
		if err := n.deleter.Delete(ctx, namespace.Name); err != nil {
			klog.FromContext(ctx).V(2).Info("Namespace is not empty yet", "namespace", namespace.Name, "err", err)
		}
	}
	return n.writes() != before, nil
}
