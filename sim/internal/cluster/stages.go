package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/fleetsim/fleetsim/nodes"
)

// Staged is what a scenario leaves to KWOK's stages.
type Staged struct {
	Stages []nodes.Stage
	// Pools hand their pods to the stages, in place of the kubelet model.
	Pools []string
}

// Any says whether a stage can play.
func (s Staged) Any() bool { return len(s.Stages) > 0 || len(s.Pools) > 0 }

func (s Staged) ownsPodsOf(node *corev1.Node) bool {
	return slices.Contains(s.Pools, node.Labels[nodes.PoolLabel])
}

func (s Staged) actsOnNodes() bool {
	return slices.ContainsFunc(s.Stages, func(stage nodes.Stage) bool {
		apiVersion, kind := stage.Resource()
		return apiVersion == "v1" && kind == "Node"
	})
}

// StartStages must wait until the kinds that they act on are served.
func (c *Cluster) StartStages() error {
	return nodes.StartStages(c.life, nodes.StagesConfig{
		Client: c.Server.ClientConfig("fleetsim:stages", user.SystemPrivilegedGroup),
		Stages: c.config.Staged.Stages, Pools: c.config.Staged.Pools,
		OnError: func(err error) { c.Observer.Find("stageError", err.Error()) },
	})
}
