package apiserver

import (
	"net/netip"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
