package apiserver

import (
	"net/netip"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetsim/fleetsim/apiserver/internal/timing"
)

// Config describes a server. Only Dir is required.
type Config struct {
	// Dir is a private folder for etcd's data and a signing key. The caller owns it and removes it.
	Dir string
	// FeatureGates are set for the whole process, and stay set. Switching on a gate also serves the API it needs.
	FeatureGates map[string]bool
	// EmulatedVersion is "1.33" to "1.36", or empty for the newest. It too holds for the whole process.
	EmulatedVersion string
	// Shortcuts switches on all that Server.Shortcuts names. Without it, transport and storage are the stock ones.
	Shortcuts bool
	// TrackFields leaves out the shortcut noManagedFields, so that server-side apply finds every conflict.
	TrackFields bool
	// SignerSocket, if set, is the Unix socket of a k8s.io/externaljwt service that signs service account tokens.
	SignerSocket string
	// Pair, if set, makes this one of two servers.
	Pair *Pair
	// Seed fixes the order of admission policies, which a real cluster leaves to chance.
	Seed int64
	// Logger takes etcd's logs; nil is silent. The API server logs to klog, which the caller routes.
	Logger *zap.Logger
	// OnWrite is called for each write that made a new revision, before the response is sent. For a deletion it
	// is the revision that the watch event carries. Calls are concurrent, so revisions may come out of order.
	OnWrite func(resource schema.GroupResource, revision uint64)
	// OnAdmission is called once for each pod create that reached admission and is no dry run, admitted or not,
	// before the response is sent. Calls are concurrent.
	OnAdmission func(Admission)
	// CallWebhook says whether a webhook whose URL names that loopback address may be called. Nil allows none.
	CallWebhook func(netip.AddrPort) bool

	// stockPolicyPlugins lets a test compare the timed plugins with upstream's.
	stockPolicyPlugins bool
}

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
