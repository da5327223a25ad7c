package cluster

import (
	"cmp"
	"context"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/metadata"
	"k8s.io/kubernetes/pkg/features"

	"github.com/fleetsim/fleetsim/sim/internal/controllers"
	"github.com/fleetsim/fleetsim/sim/internal/models"
	"github.com/fleetsim/fleetsim/sim/internal/observe"
	"github.com/fleetsim/fleetsim/sim/internal/watch"
)

// Reaction does whatever a settled cluster's state calls for, and says if that was anything.
type Reaction func(context.Context) (acted bool, err error)

// timerModels are the models of wall-clock timers that the scenario can set off.
type timerModels struct {
	nodeHealth *models.NodeHealth
	namespaces *models.Namespaces
	owners     *models.OwnerTimers
	// evictions is nil where no NoExecute taint can appear.
	evictions *models.Evictions
	reactions []Reaction
}

func (c *Cluster) newModels(needs controllers.Needs) (err error) {
	env := models.Env{Client: c.Admin, Informers: c.Ledger.Informers(c.shared, "timer models"), Clock: c.Clock, Acting: c.config.Virtual}
	t := &c.timers
	if t.nodeHealth, err = models.NewNodeHealth(env, c.config.NodeTiming); err != nil {
		return err
	}
	client, err := metadata.NewForConfig(c.AdminConfig)
	if err != nil {
		return err
	}
	t.namespaces = models.NewNamespaces(env, client, c.Ledger.Writes)
	t.owners = models.NewOwnerTimers(env.Informers, needs.Uses)
	t.reactions = []Reaction{c.kubeletsDecide, t.nodeHealth.React, t.namespaces.React}
	if needs.NodeTaints || needs.DeviceTaints {
		t.evictions, err = models.NewEvictions(env, models.EvictionOptions{
			DeviceTaints:     needs.DRA && needs.DeviceTaints,
			DeviceTaintRules: utilfeature.DefaultFeatureGate.Enabled(features.DRADeviceTaintRules),
			Survived:         c.survived,
		})
		if err != nil {
			return err
		}
		t.reactions = append(t.reactions, t.evictions.React)
	}
	if needs.Uses("batch", "Job") {
		backoff, err := models.NewJobBackoff(env, controllers.JobFirstBackoff, controllers.JobLongestBackoff)
		if err != nil {
			return err
		}
		t.reactions = append(t.reactions, backoff.React)
		return watch.Changes(env.Informers.Batch().V1().Jobs().Informer(), c.jobChanged)
	}
	return nil
}

// jobChanged says when a Job gives up, since its pods may count only as evicted or deleted.
func (c *Cluster) jobChanged(_, job *batchv1.Job) {
	if job == nil {
		return
	}
	if failure := models.JobFailure(job); failure != nil {
		c.Observer.Find("jobFailed", fmt.Sprintf("Job/%s/%s failed: %s", job.Namespace, job.Name, failure.Reason))
	}
}

func (c *Cluster) survived(pod *corev1.Pod, taint resourcev1.DeviceTaint) {
	c.Observer.Find("survivedTaint", fmt.Sprintf("pods of %s keep running on devices tainted %s:NoExecute, because Kubernetes v1.36 "+
		"does not evict a pod that got its device through an extended resource; use a ResourceClaim", c.Observer.Identify(pod).Workload, taint.Key))
}

// ExplainEviction raises a finding if a toleration looked as if it would stop the eviction.
func (c *Cluster) ExplainEviction(eviction observe.Eviction) {
	if eviction.Reason != models.ReasonDeviceTaint || c.timers.evictions == nil {
		return
	}
	if taint, ok := c.timers.evictions.Disregarded(eviction.Devices); ok {
		c.Observer.Find("effectlessToleration", fmt.Sprintf("pods of %s were evicted for %s although they tolerate it, because "+
			"only a toleration that says `effect: NoExecute` stops an eviction", eviction.Workload, taint.Key))
	}
}

// Reactions are the models' work, in the order in which to do it. Settle after each that acts.
func (c *Cluster) Reactions() []Reaction { return c.timers.reactions }

// Awaited names something that a real controller will do after a wall-clock delay, or gives "".
func (c *Cluster) Awaited() string {
	return cmp.Or(c.timers.nodeHealth.Awaited(), c.timers.namespaces.Awaited(), c.timers.owners.Awaited())
}
