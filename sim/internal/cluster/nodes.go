package cluster

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"

	"github.com/fleetsim/fleetsim/nodes"
)

// heartbeats says whether nodes renew leases. On the virtual clock a model stands in for them.
func (c *Cluster) heartbeats() bool {
	return !c.config.Virtual && (c.config.NodesFail || !c.sparesWrites())
}

func (c *Cluster) newNodes() error {
	// One client plays every kubelet, so no single node's identity will do.
	config := c.Server.ClientConfig("fleetsim:nodes", user.SystemPrivilegedGroup)
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	c.kubelet, err = nodes.NewKubelet(nodes.KubeletConfig{
		Client: client, Informers: c.Ledger.Informers(c.shared, "kubelet"), Clock: c.Clock, OnError: c.nodeError,
		Seed: c.config.Seed, Registry: c.config.Registry, Settings: c.config.HostOf, Order: c.kubeletOrder(),
		OnReport: c.Observer.KubeletReported, RecordEvents: !c.sparesWrites(), DRA: c.DRA, TrustPlacements: c.config.Needs.Restores,
		Volumes:     c.config.Needs.Volumes || c.config.Needs.Open,
		LeavesAlone: c.config.Staged.ownsPodsOf,
	})
	if err != nil {
		return err
	}
	if err := errors.Join(c.newAttacher(), c.newProvisioner()); err != nil {
		return err
	}
	c.kwok, err = nodes.StartKWOK(c.life, nodes.KWOKConfig{
		Client: config, Leases: c.heartbeats(), RenewInterval: c.config.NodeTiming.GracePeriod * 2 / 5, OnError: c.nodeError,
		KeepNotReady: c.config.Staged.actsOnNodes(),
	})
	return err
}

// kubeletOrder has the virtual clock's kubelets decide only when the cluster has settled, in timeline order.
func (c *Cluster) kubeletOrder() func(a, b *corev1.Pod) int {
	if !c.config.Virtual {
		return nil
	}
	return func(a, b *corev1.Pod) int { return c.Observer.Identify(a).Compare(c.Observer.Identify(b)) }
}

func (c *Cluster) kubeletsDecide(context.Context) (bool, error) {
	return c.config.Virtual && c.kubelet.Decide(), nil
}

func (c *Cluster) nodeError(err error) {
	if errors.Is(err, nodes.ErrBadDuration) {
		c.Observer.Find("badDuration", err.Error())
		return
	}
	c.Ledger.Fail(err)
}

// FailNode makes a node go silent.
func (c *Cluster) FailNode(ctx context.Context, name string) error {
	c.kubelet.Fail(name)
	c.timers.nodeHealth.Silenced(name)
	return c.kwok.Fail(ctx, name)
}

// RecoverNode brings a silent node back.
func (c *Cluster) RecoverNode(ctx context.Context, name string) error {
	if err := c.kwok.Recover(ctx, name); err != nil {
		return err
	}
	c.timers.nodeHealth.Recovered(name)
	c.kubelet.Recover(name)
	return nil
}

// FleetChanged says that nodes were added or removed.
func (c *Cluster) FleetChanged() { c.timers.nodeHealth.FleetChanged() }

// HoldKubelet has a node's kubelet leave its pods alone until release is called. The node stays Ready.
func (c *Cluster) HoldKubelet(node string) (release func()) {
	c.kubelet.Fail(node)
	return func() { c.kubelet.Recover(node) }
}
