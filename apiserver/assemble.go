package apiserver

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	extensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/request/union"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/discovery/aggregated"
	openapinamer "k8s.io/apiserver/pkg/endpoints/openapi"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/filters"
	serverstorage "k8s.io/apiserver/pkg/server/storage"
	"k8s.io/apiserver/pkg/util/openapi"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	aggregator "k8s.io/kube-aggregator/pkg/apiserver"
	aggregatorscheme "k8s.io/kube-aggregator/pkg/apiserver/scheme"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/controlplane"
	controlplaneapiserver "k8s.io/kubernetes/pkg/controlplane/apiserver"
	generatedopenapi "k8s.io/kubernetes/pkg/generated/openapi"
	"k8s.io/kubernetes/pkg/kubeapiserver"

	"github.com/fleetsim/fleetsim/apiserver/internal/policy"
	"github.com/fleetsim/fleetsim/apiserver/internal/timing"
)

// assembly is the chain of three servers that make up kube-apiserver, built but not running.
type assembly struct {
	server      *aggregator.APIAggregator
	informers   informers.SharedInformerFactory
	lazyOpenAPI bool
}

func (s *Server) assemble(ctx context.Context) (*assembly, error) {
	opts, err := s.options(ctx)
	if err != nil {
		return nil, err
	}
	generic, factory, storage, err := s.genericConfig(opts)
	if err != nil {
		return nil, err
	}

	s.policies = policy.New(s.config.Seed, generic.OpenAPIV3Config)
	chain := opts.Admission.GenericAdmission
	if !s.config.stockPolicyPlugins {
		chain.Plugins = s.policies.Registry()
	}
	chain.Decorators = slices.Insert(chain.Decorators, 0, admission.Decorator(admission.DecoratorFunc(timing.TimePlugin)))
	if s.config.CallWebhook != nil {
		chain.Decorators = slices.Insert(chain.Decorators, 0, admission.Decorator(admission.DecoratorFunc(timing.TimeWebhooks)))
	}

	config := &app.Config{Options: opts}
	kube, resolver, initializers, err := app.CreateKubeAPIServerConfig(opts, generic, factory, storage)
	if err != nil {
		return nil, err
	}
	config.KubeAPIs, s.peerProxy = kube, kube.ControlPlane.PeerProxy
	generic.AdmissionControl = timing.TimeChain(generic.AdmissionControl)
	proxy := kube.ControlPlane.ProxyTransport
	webhookAuth := webhook.NewDefaultAuthenticationInfoResolverWrapper(proxy, generic.EgressSelector, generic.LoopbackClientConfig, generic.TracerProvider)
	config.ApiExtensions, err = controlplaneapiserver.CreateAPIExtensionsConfig(*generic, factory, initializers, opts.CompletedOptions, opts.MasterCount, resolver, webhookAuth)
	if err != nil {
		return nil, err
	}
	config.Aggregator, err = controlplaneapiserver.CreateAggregatorConfig(*generic, opts.CompletedOptions, factory, resolver, proxy, s.peerProxy, initializers)
	if err != nil {
		return nil, err
	}

	outermost := &config.Aggregator.GenericConfig.Config
	for _, each := range []*genericapiserver.Config{generic, &config.ApiExtensions.GenericConfig.Config, outermost} {
		each.RESTOptionsGetter = s.store.Wrap(each.RESTOptionsGetter)
	}
	config.ApiExtensions.ExtraConfig.CRDRESTOptionsGetter = s.store.Wrap(config.ApiExtensions.ExtraConfig.CRDRESTOptionsGetter)
	// Set only now, so that the server for custom resources still tracks their schemas.
	generic.SkipOpenAPIInstallation = s.config.Shortcuts
	documents := &lazyOpenAPI{config: outermost}
	s.installFilters(outermost, documents)

	completed, err := config.Complete()
	if err != nil {
		return nil, err
	}
	server, err := app.CreateServerChain(completed)
	if err != nil {
		return nil, err
	}
	documents.outermost = server.GenericAPIServer
	return &assembly{server: server, informers: factory, lazyOpenAPI: s.config.Shortcuts}, nil
}

// genericConfig stands in for BuildGenericConfig in k8s.io/kubernetes/pkg/controlplane/apiserver/config.go, which
// generates an RSA key for its own client and uses that client before its transport can be changed.
func (s *Server) genericConfig(opts options.CompletedOptions) (*genericapiserver.Config, informers.SharedInformerFactory, *serverstorage.DefaultStorageFactory, error) {
	c := genericapiserver.NewConfig(legacyscheme.Codecs)
	c.MergedResourceConfig = controlplane.DefaultAPIResourceConfigSource()
	c.LoopbackClientConfig = s.loopbackConfig()
	c.EgressSelector = s.egress()
	c.DisabledPostStartHooks.Insert(replacedHooks...)
	if !s.config.Pair.proxies() {
		c.DisabledPostStartHooks.Insert("peer-endpoint-reconciler-controller") // There are no peers to advertise to.
	}
	if s.config.Pair.joins() {
		c.APIServerID += "-second" // k8s.io/apiserver/pkg/server/config.go derives it from the host's name alone.
	}
	c.AggregatedDiscoveryGroupManager = aggregated.NewResourceManager("apis")
	c.LongRunningFunc = filters.BasicLongRunningRequestCheck(
		sets.NewString("watch", "proxy"), sets.NewString("attach", "exec", "proxy", "log", "portforward"))
	s.describeAPI(c)
	opts.Etcd.StorageConfig.Transport.EgressLookup = c.EgressSelector.Lookup
	opts.Etcd.StorageConfig.Transport.TracerProvider = c.TracerProvider
	opts.Etcd.StorageConfig.StorageObjectCountTracker = c.StorageObjectCountTracker

	client, err := kubernetes.NewForConfig(c.LoopbackClientConfig)
	if err != nil {
		return nil, nil, nil, err
	}
	factory := informers.NewSharedInformerFactoryWithOptions(client, 10*time.Minute, informers.WithTransform(dropManagedFields))
	running := wait.ContextForChannel(c.DrainedNotify())
	var storage *serverstorage.DefaultStorageFactory
	steps := []func() error{
		func() error { return opts.GenericServerRunOptions.ApplyTo(c) },
		func() error { return opts.SecureServing.SecureServingOptions.ApplyTo(&c.SecureServing) },
		func() error { return opts.Features.ApplyTo(c, client, factory) },
		func() error { return opts.APIEnablement.ApplyTo(c, c.MergedResourceConfig, legacyscheme.Scheme) },
		func() (err error) {
			layout := kubeapiserver.NewStorageFactoryConfigEffectiveVersion(c.EffectiveVersion)
			layout.APIResourceConfig = c.MergedResourceConfig
			storage, err = layout.Complete(opts.Etcd).New()
			return err
		},
		func() error { return opts.Etcd.ApplyWithStorageFactoryTo(storage, c) },
		func() error {
			return opts.Authentication.ApplyTo(running, &c.Authentication, c.SecureServing, c.EgressSelector, c.OpenAPIConfig, c.OpenAPIV3Config, client, factory, c.APIServerID)
		},
		func() (err error) {
			c.Authorization.Authorizer, c.RuleResolver, _, err = controlplaneapiserver.BuildAuthorizer(running, opts.CompletedOptions, c.EgressSelector, c.APIServerID, factory)
			return err
		},
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, nil, nil, err
		}
	}
	// A TokenReview accepts only a token that names an audience.
	tokens := authenticator.WrapAudienceAgnosticToken(c.Authentication.APIAudiences, &s.tokens)
	c.Authentication.Authenticator = union.New(bearertoken.New(tokens), c.Authentication.Authenticator)
	c.EffectiveVersion = releaseVersion{c.EffectiveVersion}
	return c, factory, storage, nil
}

func (s *Server) describeAPI(c *genericapiserver.Config) {
	definitions := openapi.GetOpenAPIDefinitionsWithoutDisabledFeatures(generatedopenapi.GetOpenAPIDefinitions)
	namer := openapinamer.NewDefinitionNamer(legacyscheme.Scheme, extensions.Scheme, aggregatorscheme.Scheme)
	c.OpenAPIConfig = genericapiserver.DefaultOpenAPIConfig(definitions, namer)
	c.OpenAPIV3Config = genericapiserver.DefaultOpenAPIV3Config(definitions, namer)
	c.OpenAPIConfig.Info.Title, c.OpenAPIV3Config.Info.Title = "Kubernetes", "Kubernetes"
}

// loopbackConfig is the server's client for itself.
func (s *Server) loopbackConfig() *rest.Config {
	config := s.ClientConfig(user.APIServerUser, user.SystemPrivilegedGroup)
	config.WarningHandlerWithContext = rest.NoWarnings{}
	if config.Transport != nil {
		return config
	}
	// k8s.io/apiserver/pkg/util/webhook/authentication.go lends this configuration to a webhook that names
	// kubernetes.default.svc, in place of the egress dialer.
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != s.listener.Addr().String() {
			return refuseDial(ctx, network, address)
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	return config
}

func dropManagedFields(object any) (any, error) {
	accessor, err := meta.Accessor(object)
	if err != nil {
		return nil, fmt.Errorf("trimming a %T: %w", object, err)
	}
	if accessor.GetManagedFields() != nil {
		accessor.SetManagedFields(nil)
	}
	return object, nil
}
