// Package policy assembles upstream's two admission policy plugins from their exported parts, so that each policy
// can be timed, their order is fixed by a seed, and a caller can learn when a change is in force. Matching,
// evaluation, patching and dispatch are upstream's own.
package policy

import (
	"io"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/namespace/lifecycle"
	"k8s.io/apiserver/pkg/admission/plugin/policy/generic"
	"k8s.io/apiserver/pkg/admission/plugin/policy/matching"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	mutatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/mutating"
	validatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/validating"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/kube-openapi/pkg/common"
	kubeoptions "k8s.io/kubernetes/pkg/kubeapiserver/options"
)

// shortenRefresh works around k8s.io/apiserver/pkg/admission/plugin/policy/generic/policy_source.go, which
// looks for changed policies once a second.
var shortenRefresh = sync.OnceFunc(func() { generic.SetPolicyRefreshIntervalForTests(10 * time.Millisecond) })

// Plugins is one server's pair of policy plugins.
type Plugins struct {
	seed       int64
	converters *typeConverters
	// sources is filled while the admission chain is built. A plugin whose gate is off adds none.
	sources []tracker
}

// New returns plugins that order policies by seed and take the built-in kinds' schemas from definitions.
func New(seed int64, definitions *common.OpenAPIV3Config) *Plugins {
	shortenRefresh()
	return &Plugins{seed: seed, converters: &typeConverters{definitions: definitions}}
}

// Registry returns all of kube-apiserver's admission plugins, with these two under the stock names.
func (p *Plugins) Registry() *admission.Plugins {
	registry := admission.NewPlugins()
	kubeoptions.RegisterAllAdmissionPlugins(registry)
	lifecycle.Register(registry)
	mutatingwebhook.Register(registry)
	validatingwebhook.Register(registry)
	registry.Register(mutating.PluginName, func(io.Reader) (admission.Interface, error) { return p.newMutating(), nil })
	registry.Register(validating.PluginName, func(io.Reader) (admission.Interface, error) { return p.newValidating(), nil })
	return registry
}

func (p *Plugins) newMutating() admission.Interface {
	newSource := func(factory informers.SharedInformerFactory, _ kubernetes.Interface, client dynamic.Interface, mapper meta.RESTMapper) generic.Source[mutating.PolicyHook] {
		group := factory.Admissionregistration().V1()
		s := &source[*mutating.Policy, *mutating.PolicyBinding, mutating.PolicyEvaluator]{
			seed: p.seed, mapper: mapper,
			policies: group.MutatingAdmissionPolicies().Informer(), policyAccessor: mutating.NewMutatingAdmissionPolicyAccessor,
			bindings: group.MutatingAdmissionPolicyBindings().Informer(), bindingAccessor: mutating.NewMutatingAdmissionPolicyBindingAccessor,
		}
		s.Source = generic.NewPolicySource(s.policies, s.bindings, s.policyAccessor, s.bindingAccessor, compileMutating, factory, client, mapper)
		p.sources = append(p.sources, s)
		return s
	}
	newDispatcher := func(authz authorizer.Authorizer, matcher *matching.Matcher, client kubernetes.Interface) generic.Dispatcher[mutating.PolicyHook] {
		p.converters.downloadWith(client.Discovery().OpenAPIV3())
		return mutatingDispatcher{tracedMutating{mutating.NewDispatcher(authz, matcher, p.converters)}}
	}
	handler := admission.NewHandler(admission.Create, admission.Update, admission.Connect)
	return &mutating.Plugin{Plugin: generic.NewPlugin(handler, newSource, newDispatcher)}
}

func (p *Plugins) newValidating() admission.Interface {
	newSource := func(factory informers.SharedInformerFactory, _ kubernetes.Interface, client dynamic.Interface, mapper meta.RESTMapper) generic.Source[validating.PolicyHook] {
		group := factory.Admissionregistration().V1()
		s := &source[*validating.Policy, *validating.PolicyBinding, validating.PolicyEvaluator]{
			seed: p.seed, mapper: mapper,
			policies: group.ValidatingAdmissionPolicies().Informer(), policyAccessor: validating.NewValidatingAdmissionPolicyAccessor,
			bindings: group.ValidatingAdmissionPolicyBindings().Informer(), bindingAccessor: validating.NewValidatingAdmissionPolicyBindingAccessor,
		}
		s.Source = generic.NewPolicySource(s.policies, s.bindings, s.policyAccessor, s.bindingAccessor, compileValidating, factory, client, mapper)
		p.sources = append(p.sources, s)
		return s
	}
	newDispatcher := func(authz authorizer.Authorizer, matcher *matching.Matcher, _ kubernetes.Interface) generic.Dispatcher[validating.PolicyHook] {
		return validatingDispatcher{tracedValidating{validating.NewDispatcher(authz, generic.NewPolicyMatcher(matcher))}}
	}
	handler := admission.NewHandler(admission.Create, admission.Update, admission.Delete, admission.Connect)
	plugin := &validating.Plugin{Plugin: generic.NewPlugin(handler, newSource, newDispatcher)}
	plugin.SetEnabled(true)
	return plugin
}

// Current reports whether the plugins enforce exactly the policies and bindings that their informers hold.
func (p *Plugins) Current() bool {
	for _, s := range p.sources {
		if !s.current() {
			return false
		}
	}
	return true
}

// Params lists the parameter kinds of the policies in force.
func (p *Plugins) Params() []Param {
	var params []Param
	for _, s := range p.sources {
		params = append(params, s.params()...)
	}
	return params
}

// Rediscover makes the plugins look up kinds afresh. Upstream does so every 30 seconds.
func (p *Plugins) Rediscover() {
	for _, s := range p.sources {
		s.rediscover()
	}
}
