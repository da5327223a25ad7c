package apiserver

import (
	"context"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	"github.com/fleetsim/fleetsim/apiserver/internal/policy"
)

// AwaitAdmission returns once all that was written before the call is in force: policies with their bindings and
// parameters, RBAC, and whatever else admission reads from a cache, such as namespaces, service accounts, priority
// classes, limit ranges and quotas. When nothing has changed it returns at once, without a request.
func (s *Server) AwaitAdmission(ctx context.Context) error {
	if err := s.fence.Await(ctx); err != nil {
		return err
	}
	if err := poll(ctx, "admission policies to compile", func() (bool, error) { return s.policies.Current(), nil }); err != nil {
		return err
	}
	return poll(ctx, "the parameters of admission policies", func() (bool, error) {
		for _, param := range s.policies.Params() {
			if loaded, err := s.paramLoaded(ctx, param); err != nil || !loaded {
				return false, err
			}
		}
		return true, nil
	})
}

func (s *Server) paramLoaded(ctx context.Context, param policy.Param) (bool, error) {
	if param.Informer == nil {
		// A kind that nothing defines is the policy's mistake, and is in force as such.
		defined, err := s.definesKind(ctx, param.Kind)
		if defined {
			s.policies.Rediscover()
		}
		return !defined, err
	}
	written := s.store.LastWrite(param.Resource.GroupResource())
	// k8s.io/apiserver/pkg/admission/plugin/policy/generic/policy_source.go stops a built-in kind's informer with
	// the last policy that used it, and never starts it again. A real cluster keeps the stale values too.
	if checked, ok := s.paramsChecked.Load(param.Informer); ok && checked == written || param.Informer.IsStopped() {
		return true, nil
	}
	if !param.Informer.HasSynced() {
		return false, nil
	}
	// These informers start late, and may have missed a deletion's event, so their contents are compared.
	stored, err := s.metadata.Resource(param.Resource).List(ctx, metav1.ListOptions{})
	if apierrors.IsTooManyRequests(err) || apierrors.IsNotFound(err) {
		return apierrors.IsNotFound(err), nil
	}
	if err != nil || !holdsExactly(param.Informer.GetStore(), stored.Items) {
		return false, err
	}
	s.paramsChecked.Store(param.Informer, written)
	return true, nil
}

func holdsExactly(informer cache.Store, stored []metav1.PartialObjectMetadata) bool {
	for i := range stored {
		item, exists, err := informer.Get(&stored[i])
		if err != nil || !exists {
			return false
		}
		if cached, err := meta.Accessor(item); err != nil || cached.GetResourceVersion() != stored[i].ResourceVersion {
			return false
		}
	}
	return len(informer.ListKeys()) == len(stored)
}

// definesKind reports whether a CustomResourceDefinition serves the kind, or is about to.
func (s *Server) definesKind(ctx context.Context, kind schema.GroupVersionKind) (bool, error) {
	if s.store.LastWrite(apiextensionsv1.Resource("customresourcedefinitions")) == 0 {
		return false, nil
	}
	definitions, err := s.definitions.List(ctx, metav1.ListOptions{})
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(definitions.Items, func(crd apiextensionsv1.CustomResourceDefinition) bool {
		return crd.Spec.Group == kind.Group && crd.Spec.Names.Kind == kind.Kind && crd.DeletionTimestamp == nil &&
			apihelpers.HasServedCRDVersion(&crd, kind.Version) && !apihelpers.IsCRDConditionFalse(&crd, apiextensionsv1.NamesAccepted)
	}), nil
}
