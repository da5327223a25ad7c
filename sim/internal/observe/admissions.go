package observe

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/fleetsim/fleetsim/apiserver"
	"github.com/fleetsim/fleetsim/sim/internal/event"
)

// ownerKinds maps the identity that created a pod to the kind of its owner.
var ownerKinds = map[string]string{
	"system:serviceaccount:kube-system:replicaset-controller":  "ReplicaSet",
	"system:serviceaccount:kube-system:statefulset-controller": "StatefulSet",
	"system:serviceaccount:kube-system:daemon-set-controller":  "DaemonSet",
	"system:serviceaccount:kube-system:job-controller":         "Job",
}

// Admitted logs one pod create's passage through admission.
func (o *Observer) Admitted(admission apiserver.Admission) {
	if o.countsAsAttempt(admission) {
		o.Emit(event.Record{Admission: admissionRecord(admission)})
	}
}

// countsAsAttempt logs the rejection of a pod that no workload submitted. A controller retries
// such a pod on the wall clock for as long as the run lasts, so only its first try counts.
func (o *Observer) countsAsAttempt(admission apiserver.Admission) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.frozen || o.restoring || admission.Rejection == "" {
		return !o.frozen && !o.restoring
	}
	if o.expected[cache.NewObjectName(admission.Namespace, admission.Name)] != nil {
		return true
	}
	owner := cmp.Or(strings.TrimSuffix(admission.GenerateName, "-"), admission.Name)
	workload := workloadName(cmp.Or(ownerKinds[admission.User], "Pod"), admission.Namespace, owner)
	if admission.Owner != "" {
		if o.refusedOwners[admission.Owner] {
			return false
		}
		o.refusedOwners[admission.Owner] = true
		o.find(event.Finding{Kind: "controllerRefused", Message: workload + " had a pod rejected, which counts once however many are missing. " +
			"Its controller tries again on the wall clock, so the run neither waits for a later success nor repeats its time"})
	}
	reason := admission.Rejection
	if admission.GenerateName != "" && admission.Name != "" {
		reason = strings.ReplaceAll(reason, admission.Name, owner)
	}
	p := o.newPod(admission.Namespace, owner, workload)
	o.submitted(p, 0, o.config.Clock.Elapsed())
	o.ended(p, &event.PodEnded{Pod: p.ID, Outcome: event.Rejected, Reason: reason})
	return true
}

// Rejected logs that the server refused a pod given to Submit.
func (o *Observer) Rejected(object *corev1.Pod, reason string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	key := cache.MetaObjectToName(object)
	if p := o.expected[key]; p != nil && !o.frozen {
		delete(o.expected, key)
		o.ended(p, &event.PodEnded{Pod: p.ID, Outcome: event.Rejected, Reason: reason})
	}
}

func admissionRecord(admission apiserver.Admission) *event.Admission {
	record := &event.Admission{Chain: admission.Chain, Plugins: make([]event.PluginTiming, len(admission.Plugins))}
	for i, plugin := range admission.Plugins {
		record.Plugins[i] = event.PluginTiming{Name: plugin.Name, Duration: plugin.Duration}
	}
	for _, policy := range admission.Policies {
		record.Policies = append(record.Policies, event.PolicyTiming{
			Name: policy.Name, Duration: policy.Duration, Evaluations: policy.Evaluations,
			Matched: policy.Matched, Mutated: policy.Mutated, Denied: policy.Denied,
		})
	}
	for _, webhook := range admission.Webhooks {
		webhook.Name = strings.TrimSuffix(webhook.Name, event.WebhookSuffix)
		record.Webhooks = append(record.Webhooks, event.WebhookTiming(webhook))
	}
	return record
}
