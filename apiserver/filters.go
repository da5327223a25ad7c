package apiserver

import (
	"net/http"

	endpointfilters "k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/filters/impersonation"
	"k8s.io/apiserver/pkg/features"
	genericapiserver "k8s.io/apiserver/pkg/server"
	serverfilters "k8s.io/apiserver/pkg/server/filters"

	"github.com/fleetsim/fleetsim/apiserver/internal/timing"
)

// installFilters sets what a request passes on its way to the outermost server's handlers.
func (s *Server) installFilters(outermost *genericapiserver.Config, documents *lazyOpenAPI) {
	filter := outermost.BuildHandlerChainFunc
	outermost.BuildHandlerChainFunc = func(handler http.Handler, c *genericapiserver.Config) http.Handler {
		handler = s.withTraces(withoutNodeProxy(handler, c.Serializer))
		if report := s.config.OnAdmission; report != nil {
			handler = timing.WithRecords(handler, func(sample timing.Sample) { report(newAdmission(sample)) })
		}
		if s.config.Shortcuts {
			return leanFilters(documents.wrap(handler), c)
		}
		return filter(handler, c)
	}
}

// leanFilters keeps those filters of DefaultBuildHandlerChain, in k8s.io/apiserver/pkg/server/config.go, that
// decide a request's outcome. It leaves out tracing, latency metrics, flow control, and the extra goroutine that
// answers for a handler which ignores its deadline.
func leanFilters(handler http.Handler, c *genericapiserver.Config) http.Handler {
	handler = endpointfilters.WithAuthorization(handler, c.Authorization.Authorizer, c.Serializer)
	if c.FeatureGate.Enabled(features.ConstrainedImpersonation) {
		handler = impersonation.WithConstrainedImpersonation(handler, c.Authorization.Authorizer, c.Serializer)
	} else {
		handler = impersonation.WithImpersonation(handler, c.Authorization.Authorizer, c.Serializer)
	}
	authn := c.Authentication
	handler = endpointfilters.WithAuthentication(handler, authn.Authenticator, endpointfilters.Unauthorized(c.Serializer), authn.APIAudiences, authn.RequestHeaderConfig)
	handler = endpointfilters.WithWarningRecorder(handler)
	handler = endpointfilters.WithRequestDeadline(handler, c.AuditBackend, c.AuditPolicyRuleEvaluator, c.LongRunningFunc, c.Serializer, c.RequestTimeout)
	handler = serverfilters.WithWaitGroup(handler, c.LongRunningFunc, c.NonLongRunningRequestWaitGroup)
	handler = endpointfilters.WithCacheControl(handler)
	handler = endpointfilters.WithRequestInfo(handler, c.RequestInfoResolver)
	handler = endpointfilters.WithRequestReceivedTimestamp(handler)
	handler = serverfilters.WithPanicRecovery(handler, c.RequestInfoResolver)
	return endpointfilters.WithAuditInit(handler)
}
