package controllers

import (
	"context"
	"time"

	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	schedulinginformers "k8s.io/client-go/informers/scheduling/v1alpha2"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/scale"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/kubernetes/pkg/controller/daemon"
	"k8s.io/kubernetes/pkg/controller/deployment"
	"k8s.io/kubernetes/pkg/controller/disruption"
	"k8s.io/kubernetes/pkg/controller/job"
	"k8s.io/kubernetes/pkg/controller/replicaset"
	"k8s.io/kubernetes/pkg/controller/statefulset"
	"k8s.io/kubernetes/pkg/features"

	"github.com/fleetsim/fleetsim/sim/internal/models"
)

const workloadWorkers = 5

// Upstream's values, read before the virtual clock overwrites them.
var (
	JobFirstBackoff   = job.DefaultJobPodFailureBackOff
	JobLongestBackoff = job.MaxJobPodFailureBackOff
)

func (s *Set) workloadControllers() []builder {
	return []builder{
		{"deployment-controller", s.Uses("apps", "Deployment"), s.deployments},
		{"replicaset-controller", s.Uses("apps", "Deployment", "ReplicaSet"), s.replicaSets},
		{"statefulset-controller", s.Uses("apps", "StatefulSet"), s.statefulSets},
		{"daemon-set-controller", s.Uses("apps", "DaemonSet"), s.daemonSets},
		{"job-controller", s.Uses("batch", "Job"), s.jobs},
		{"disruption-controller", s.Uses("policy", "PodDisruptionBudget"), s.disruption},
	}
}

func (s *Set) deployments(ctx context.Context, c controller) error {
	apps := c.informers.Apps().V1()
	deployments, err := deployment.NewDeploymentController(ctx, apps.Deployments(), apps.ReplicaSets(), c.informers.Core().V1().Pods(), c.client)
	s.runWorkers(deployments.Run, workloadWorkers)
	return err
}

func (s *Set) replicaSets(ctx context.Context, c controller) error {
	s.runWorkers(replicaset.NewReplicaSetController(ctx, c.informers.Apps().V1().ReplicaSets(), c.informers.Core().V1().Pods(),
		c.client, replicaset.BurstReplicas).Run, workloadWorkers)
	return nil
}

func (s *Set) statefulSets(ctx context.Context, c controller) error {
	apps, core := c.informers.Apps().V1(), c.informers.Core().V1()
	s.runWorkers(statefulset.NewStatefulSetController(ctx, core.Pods(), apps.StatefulSets(), core.PersistentVolumeClaims(),
		apps.ControllerRevisions(), c.client).Run, workloadWorkers)
	return nil
}

func (s *Set) daemonSets(ctx context.Context, c controller) error {
	backoff := flowcontrol.NewBackOff(time.Second, 15*time.Minute)
	if s.Virtual {
		backoff = flowcontrol.NewBackOff(0, 0)
	}
	apps, core := c.informers.Apps().V1(), c.informers.Core().V1()
	daemonSets, err := daemon.NewDaemonSetsController(ctx, apps.DaemonSets(), apps.ControllerRevisions(), core.Pods(), core.Nodes(), c.client, backoff)
	s.runWorkers(daemonSets.Run, 2)
	return err
}

func (s *Set) jobs(ctx context.Context, c controller) error {
	if s.Virtual {
		job.SyncJobBatchPeriod, job.DefaultJobPodFailureBackOff = 0, 0
		c.client = models.GatingClient(c.client)
	} else {
		// It answers a pod's change only after its batch period.
		s.Ledger.CountDelays("job", job.SyncJobBatchPeriod*5/4)
	}
	var workloads schedulinginformers.WorkloadInformer
	var podGroups schedulinginformers.PodGroupInformer
	if enabled(features.WorkloadWithJob) {
		scheduling := c.informers.Scheduling().V1alpha2()
		workloads, podGroups = scheduling.Workloads(), scheduling.PodGroups()
	}
	jobs, err := job.NewController(ctx, c.client, c.informers.Core().V1().Pods(), c.informers.Batch().V1().Jobs(), workloads, podGroups)
	s.runWorkers(jobs.Run, workloadWorkers)
	return err
}

func (s *Set) disruption(ctx context.Context, c controller) error {
	discovery := c.client.Discovery()
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(discovery))
	scales, err := scale.NewForConfig(c.config, mapper, dynamic.LegacyAPIPathResolverFunc, scale.NewDiscoveryScaleKindResolver(discovery))
	if err != nil {
		return err
	}
	if s.Open {
		s.keepFresh(mapper)
	}
	apps, core := c.informers.Apps().V1(), c.informers.Core().V1()
	s.run(disruption.NewDisruptionController(ctx, core.Pods(), c.informers.Policy().V1().PodDisruptionBudgets(), core.ReplicationControllers(),
		apps.ReplicaSets(), apps.Deployments(), apps.StatefulSets(), c.client, mapper, scales, discovery).Run)
	return nil
}
