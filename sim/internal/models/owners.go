package models

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	jobutil "k8s.io/kubernetes/pkg/controller/job/util"
	"k8s.io/utils/ptr"
)

// OwnerTimers knows which controllers of pods are counting down on the real clock. The virtual
// clock refuses the fields that start such a count.
type OwnerTimers struct{ stores []cache.Store }

// NewOwnerTimers must be called before the informers start. Uses says which kinds can appear.
func NewOwnerTimers(factory informers.SharedInformerFactory, uses func(group string, kinds ...string) bool) *OwnerTimers {
	t, apps := &OwnerTimers{}, factory.Apps().V1()
	follow := func(used bool, informer func() cache.SharedIndexInformer) {
		if used {
			t.stores = append(t.stores, informer().GetStore())
		}
	}
	follow(uses(appsv1.GroupName, "Deployment", "ReplicaSet"), apps.ReplicaSets().Informer)
	follow(uses(appsv1.GroupName, "StatefulSet"), apps.StatefulSets().Informer)
	follow(uses(appsv1.GroupName, "DaemonSet"), apps.DaemonSets().Informer)
	follow(uses(batchv1.GroupName, "Job"), factory.Batch().V1().Jobs().Informer)
	return t
}

// Awaited names a count that is running, or gives "".
func (t *OwnerTimers) Awaited() string {
	for _, store := range t.stores {
		for _, owner := range store.List() {
			if counting(owner) {
				return "a minReadySeconds or an activeDeadlineSeconds"
			}
		}
	}
	return ""
}

func counting(owner any) bool {
	switch o := owner.(type) {
	case *appsv1.ReplicaSet:
		return o.Spec.MinReadySeconds > 0 && o.Status.ReadyReplicas > o.Status.AvailableReplicas
	case *appsv1.StatefulSet:
		return o.Spec.MinReadySeconds > 0 && o.Status.ReadyReplicas > o.Status.AvailableReplicas
	case *appsv1.DaemonSet:
		return o.Spec.MinReadySeconds > 0 && o.Status.NumberReady > o.Status.NumberAvailable
	case *batchv1.Job:
		// A Job that has given up can still wait for ever on a failed node's pod.
		return o.Spec.ActiveDeadlineSeconds != nil && o.Status.StartTime != nil && !ptr.Deref(o.Spec.Suspend, false) &&
			!jobutil.IsJobFinished(o) && JobFailure(o) == nil
	}
	return false
}

// JobFailure returns the condition by which a Job has given up, or nil.
func JobFailure(job *batchv1.Job) *batchv1.JobCondition {
	for i, condition := range job.Status.Conditions {
		if (condition.Type == batchv1.JobFailureTarget || condition.Type == batchv1.JobFailed) && condition.Status == corev1.ConditionTrue {
			return &job.Status.Conditions[i]
		}
	}
	return nil
}
