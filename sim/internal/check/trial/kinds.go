package trial

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/discovery"

	"github.com/fleetsim/fleetsim/sim/internal/check/advice"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/verdict"
)

var definitionKind = apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")

// discover learns the built-in kinds.
func (t *trial) discover(context.Context) error {
	apis, err := discovery.NewDiscoveryClientForConfig(t.server.ClientConfig("fleetsim", user.SystemPrivilegedGroup))
	if err != nil {
		return err
	}
	_, lists, err := apis.ServerGroupsAndResources()
	if err != nil {
		return fmt.Errorf("listing the server's APIs: %w", err)
	}
	t.resources, t.custom = map[schema.GroupVersionKind]resource{}, map[schema.GroupKind]bool{}
	for _, list := range lists {
		for _, api := range list.APIResources {
			if !strings.Contains(api.Name, "/") {
				t.serve(schema.FromAPIVersionAndKind(list.GroupVersion, api.Kind), api.Name, api.Namespaced)
			}
		}
	}
	return nil
}

func (t *trial) serve(kind schema.GroupVersionKind, plural string, namespaced bool) {
	t.resources[kind], t.kinds = resource{kind.GroupVersion().WithResource(plural), namespaced}, append(t.kinds, kind)
}

// paramKind returns the kind of a policy's parameters, which is empty for any other object.
func paramKind(e *entry) schema.GroupVersionKind {
	var policy struct {
		Spec struct{ ParamKind admissionv1.ParamKind }
	}
	if !isPolicy(e) || json.Unmarshal(e.JSON, &policy) != nil {
		return schema.GroupVersionKind{}
	}
	return schema.FromAPIVersionAndKind(policy.Spec.ParamKind.APIVersion, policy.Spec.ParamKind.Kind)
}

// define tries the CustomResourceDefinitions, and stores those that something uses.
func (t *trial) define(ctx context.Context) error {
	entries := t.selected(func(e *entry) bool { return e.GroupVersionKind() == definitionKind })
	err := each(ctx, entries, func(ctx context.Context, e *entry) error {
		e.resource, e.Namespace = t.resources[definitionKind], ""
		return t.tryOwn(ctx, e)
	})
	if err != nil {
		return err
	}
	used := map[schema.GroupKind]bool{}
	for _, e := range t.entries {
		used[e.groupKind()], used[paramKind(e).GroupKind()] = true, true
	}
	stored := map[string]bool{}
	// As with kubectl apply, the last of one name counts.
	for _, e := range slices.Backward(entries) {
		var crd apiextensionsv1.CustomResourceDefinition
		if e.own.refusal != nil || json.Unmarshal(e.own.body, &crd) != nil {
			continue
		}
		kind := schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
		if !used[kind] || stored[crd.Name] {
			continue
		}
		stored[crd.Name] = true
		if err := t.establish(ctx, e, &crd); err != nil {
			return fmt.Errorf("%s: serving %s: %w", e.Position, crd.Name, err)
		}
	}
	return nil
}

func (t *trial) establish(ctx context.Context, e *entry, crd *apiextensionsv1.CustomResourceDefinition) error {
	if conversion := crd.Spec.Conversion; conversion != nil && conversion.Strategy == apiextensionsv1.WebhookConverter {
		crd.Spec.Conversion = nil
		e.add("spec.conversion", verdict.Info, verdict.RuleAssumed, "the conversion webhook was not called: each object is checked against its own version's schema",
			"test conversion on a cluster that runs the webhook")
	}
	if err := t.store(ctx, e.resource.path(""), crd); err != nil {
		return err
	}
	path := e.resource.path("") + "/" + crd.Name
	// Neither the controllers' verdict nor the handler's cache gives a signal.
	err := t.poll(ctx, path, func(a answer) bool {
		return json.Unmarshal(a.body, crd) == nil &&
			(apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) || apihelpers.IsCRDConditionFalse(crd, apiextensionsv1.NamesAccepted))
	})
	if err != nil {
		return err
	}
	if names := apihelpers.FindCRDCondition(crd, apiextensionsv1.NamesAccepted); names != nil && names.Status == apiextensionsv1.ConditionFalse {
		e.add("spec.names", verdict.Error, verdict.RuleInvalid, "it is accepted but never served: "+names.Message, "choose names that no other definition in the group has")
		return nil
	}
	// k8s.io/apiextensions-apiserver/pkg/apiserver/customresource_handler.go holds each create for two seconds
	// while a definition is new, for the sake of other API servers.
	apihelpers.FindCRDCondition(crd, apiextensionsv1.Established).LastTransitionTime = metav1.NewTime(time.Now().Add(-time.Minute))
	if err := t.patch(ctx, path+"/status", map[string]apiextensionsv1.CustomResourceDefinitionStatus{"status": crd.Status}); err != nil {
		return err
	}
	kind := schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
	t.custom[kind] = true
	for _, version := range crd.Spec.Versions {
		if !version.Served {
			continue
		}
		t.serve(kind.WithVersion(version.Name), crd.Spec.Names.Plural, crd.Spec.Scope == apiextensionsv1.NamespaceScoped)
		list := t.resources[kind.WithVersion(version.Name)].path(metav1.NamespaceDefault)
		if err := t.poll(ctx, list, func(a answer) bool { return a.refusal == nil || a.refusal.Code != http.StatusNotFound }); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) poll(ctx context.Context, path string, done func(answer) bool) error {
	return wait.PollUntilContextTimeout(ctx, time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		a, err := request{client: t.admin, method: http.MethodGet, path: path, persist: true}.send(ctx)
		return err == nil && done(a), err
	})
}

// place finds each object's resource and namespace, as kubectl would.
func (t *trial) place(context.Context) error {
	first := map[string]*entry{}
	for _, e := range t.entries {
		if e.resource, e.served = t.resources[e.GroupVersionKind()]; !e.served {
			e.Findings = append(e.Findings, advice.Unserved(e.Object, t.release(), t.kinds, t.custom[e.groupKind()]))
			continue
		}
		if e.Namespace = cmp.Or(e.Namespace, metav1.NamespaceDefault); !e.resource.namespaced {
			e.Namespace = ""
		}
		if problems := validation.ValidateNamespaceName(e.Namespace, false); e.resource.namespaced && len(problems) > 0 {
			e.served = false
			e.add("metadata.namespace", verdict.Error, verdict.RuleInvalid, "no namespace can be called "+source.Quote(e.Namespace), "use at most 63 lower-case letters, digits and dashes")
		}
		key := e.groupKind().Group + "/" + e.Object.ID()
		if earlier := first[key]; earlier == nil {
			first[key] = e
		} else if e.Name != "" {
			e.add("metadata.name", verdict.Warning, verdict.RuleDuplicate, fmt.Sprintf("it is also defined at %s, and applying both leaves only one", earlier.Position), "rename or remove one of them")
		}
	}
	return nil
}
