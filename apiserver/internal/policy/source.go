package policy

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission/plugin/policy/generic"
	"k8s.io/client-go/tools/cache"
)

// Param is a kind from which a policy takes parameters.
type Param struct {
	Kind schema.GroupVersionKind
	// Resource and Informer are unset while the plugin does not know the kind.
	Resource schema.GroupVersionResource
	Informer cache.SharedIndexInformer
}

// tracker is a source of either kind of policy.
type tracker interface {
	current() bool
	params() []Param
	rediscover()
}

type object interface {
	comparable
	runtime.Object
	metav1.Object
}

// source puts upstream's policies in an order fixed by a seed. In
// k8s.io/apiserver/pkg/admission/plugin/policy/generic/policy_source.go it is the order of a Go map.
type source[P, B object, E generic.Evaluator] struct {
	generic.Source[generic.PolicyHook[P, B, E]]
	seed               int64
	mapper             meta.RESTMapper
	policies, bindings cache.SharedIndexInformer
	policyAccessor     func(P) generic.PolicyAccessor
	bindingAccessor    func(B) generic.BindingAccessor
	last               atomic.Pointer[ordering[generic.PolicyHook[P, B, E]]]
}

// ordering remembers the sorted copy of one upstream list, which is known by its first element's address.
type ordering[H any] struct {
	of     *H
	sorted []H
}

func (s *source[P, B, E]) Hooks() []generic.PolicyHook[P, B, E] {
	hooks := s.Source.Hooks()
	if len(hooks) == 0 {
		return hooks
	}
	if last := s.last.Load(); last != nil && last.of == &hooks[0] {
		return last.sorted
	}
	sorted := slices.Clone(hooks)
	slices.SortFunc(sorted, func(a, b generic.PolicyHook[P, B, E]) int { return bytes.Compare(s.rank(a.Policy), s.rank(b.Policy)) })
	for i := range sorted {
		sorted[i].Bindings = slices.SortedFunc(slices.Values(sorted[i].Bindings), func(a, b B) int { return strings.Compare(a.GetName(), b.GetName()) })
	}
	s.last.Store(&ordering[generic.PolicyHook[P, B, E]]{of: &hooks[0], sorted: sorted})
	return sorted
}

// rank depends on no other policy, so adding one does not reorder the rest.
func (s *source[P, B, E]) rank(policy P) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d/%s", s.seed, policy.GetName()))
	return sum[:]
}

func (s *source[P, B, E]) current() bool {
	if !s.HasSynced() {
		return false
	}
	// Hooks hold the informers' own objects, and every change makes a new one.
	enforced := map[B]P{}
	for _, hook := range s.Hooks() {
		for _, binding := range hook.Bindings {
			enforced[binding] = hook.Policy
		}
	}
	bound := 0
	for _, item := range s.bindings.GetStore().List() {
		binding := item.(B)
		policy, exists, err := s.policies.GetStore().GetByKey(s.bindingAccessor(binding).GetPolicyName().Name)
		if err != nil || exists && enforced[binding] != policy.(P) {
			return false
		}
		if exists {
			bound++
		}
	}
	return bound == len(enforced)
}

func (s *source[P, B, E]) params() []Param {
	var params []Param
	for _, hook := range s.Hooks() {
		kind := s.policyAccessor(hook.Policy).GetParamKind()
		if kind == nil {
			continue
		}
		param := Param{Kind: schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind)}
		if hook.ParamInformer != nil {
			if mapping, err := s.mapper.RESTMapping(param.Kind.GroupKind(), param.Kind.Version); err == nil {
				param.Resource, param.Informer = mapping.Resource, hook.ParamInformer.Informer()
			}
		}
		params = append(params, param)
	}
	return params
}

func (s *source[P, B, E]) rediscover() { meta.MaybeResetRESTMapper(s.mapper) }
