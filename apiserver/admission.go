package apiserver

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetsim/fleetsim/apiserver/internal/timing"
)

// Admission is what one pod create cost in the admission chain, and how it ended.
type Admission struct {
	// Name is empty if the pod was rejected before a name was generated for it.
	Namespace, Name, GenerateName string
	// Owner is the pod's controller, if it has one.
	Owner types.UID
	User  string
	// Chain is the mutating phase, with its second pass, and the validating phase.
	Chain time.Duration
	// Plugins are those that ran, in the order of their first call.
	Plugins []PluginTiming
	// Policies are those whose rules and bindings selected the pod, in the order that they ran.
	Policies []PolicyTiming
	// Webhooks are those that were called. They are timed only under Config.CallWebhook.
	Webhooks []WebhookTiming
	// Rejection is the message that the client got, or empty if the pod was created.
	Rejection string
}

// PluginTiming is the time that one admission plugin took over all of its passes.
type PluginTiming struct {
	Name     string
	Duration time.Duration
}

// PolicyTiming is what one admission policy did to one pod, over all of its bindings, parameters and passes.
type PolicyTiming struct {
	Name string
	// Validating tells a ValidatingAdmissionPolicy from a MutatingAdmissionPolicy, which may have the same name.
	Validating bool
	Duration   time.Duration
	// Evaluations counts bindings, parameters and passes. Any mutation brings a second pass, in which every
	// mutating policy's match conditions are evaluated again.
	Evaluations int
	// Matched means that the match conditions held, Mutated that the pod changed, and Denied that the
	// rejection blames this policy.
	Matched, Mutated, Denied bool
}

// WebhookTiming is what one admission webhook did to one pod, over all of its calls.
type WebhookTiming struct {
	Name string
	// Duration runs from encoding the request to having applied the answer.
	Duration time.Duration
	// Denied means that it answered no. Failed and Ignored mean that it gave no usable answer, under the failure
	// policies Fail and Ignore.
	Mutated, Denied, Failed, Ignored bool
}

func newAdmission(sample timing.Sample) Admission {
	admission := Admission{
		Namespace: sample.Namespace, Name: sample.Name, GenerateName: sample.GenerateName, Owner: sample.Owner,
		User: sample.User, Chain: sample.Chain, Rejection: sample.Rejection,
		Plugins: make([]PluginTiming, len(sample.Plugins)),
	}
	for i, plugin := range sample.Plugins {
		admission.Plugins[i] = PluginTiming(plugin)
	}
	for _, policy := range sample.Policies {
		admission.Policies = append(admission.Policies, PolicyTiming(policy))
	}
	for _, webhook := range sample.Webhooks {
		admission.Webhooks = append(admission.Webhooks, WebhookTiming(webhook))
	}
	return admission
}
