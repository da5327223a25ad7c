package trial

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/fleetsim/fleetsim/sim/internal/check/advice"
	"github.com/fleetsim/fleetsim/sim/verdict"
)

var (
	namespaceKind = corev1.SchemeGroupVersion.WithKind("Namespace")
	accountKind   = corev1.SchemeGroupVersion.WithKind("ServiceAccount")
	quotaKind     = corev1.SchemeGroupVersion.WithKind("ResourceQuota")
	limitKind     = corev1.SchemeGroupVersion.WithKind("LimitRange")
	priorityKind  = schedulingv1.SchemeGroupVersion.WithKind("PriorityClass")
	runtimeKind   = nodev1.SchemeGroupVersion.WithKind("RuntimeClass")
)

// need is an object that another cannot be created without.
type need struct {
	kind            schema.GroupVersionKind
	namespace, name string
}

// found stores what admission reads. Whatever of that the input needs and lacks gets a stand-in.
func (t *trial) found(ctx context.Context) error {
	present := map[need]bool{{priorityKind, "", "system-node-critical"}: true, {priorityKind, "", "system-cluster-critical"}: true}
	for _, name := range []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease} {
		present[need{namespaceKind, "", name}] = true
	}
	read := map[schema.GroupKind]bool{
		accountKind.GroupKind(): true, priorityKind.GroupKind(): true, runtimeKind.GroupKind(): true, limitKind.GroupKind(): true,
		{Group: schedulingv1.GroupName, Kind: "Workload"}: true,
	}
	readsRBAC := false
	for _, e := range t.entries {
		read[paramKind(e).GroupKind()] = true
		readsRBAC = readsRBAC || isPolicy(e) && bytes.Contains(e.JSON, []byte("authorizer"))
	}
	layers := []struct {
		holds    func(*entry) bool
		standIns func(*entry) []standIn
	}{
		{func(e *entry) bool { return e.GroupVersionKind() == namespaceKind }, namespaceOf},
		{func(e *entry) bool {
			return read[e.groupKind()] && !neverStored(e) || readsRBAC && e.groupKind().Group == rbacv1.GroupName
		}, podNeeds},
		// Quotas come last, or they would count the stand-ins.
		{func(e *entry) bool { return e.GroupVersionKind() == quotaKind }, func(*entry) []standIn { return nil }},
	}
	for _, layer := range layers {
		entries := t.selected(func(e *entry) bool { return e.served && e.own == nil && layer.holds(e) })
		if err := each(ctx, entries, t.tryOwn); err != nil {
			return err
		}
		for _, e := range entries {
			stored, err := t.persist(ctx, e)
			if err != nil {
				return err
			}
			key := need{e.GroupVersionKind(), e.Namespace, e.Name}
			present[key] = present[key] || stored
		}
		for _, e := range t.selected(func(e *entry) bool { return e.served }) {
			if err := t.standIn(ctx, e, layer.standIns(e), present); err != nil {
				return err
			}
		}
		if err := t.server.AwaitAdmission(ctx); err != nil {
			return err
		}
	}
	// The pod that probes the policies needs this one.
	return t.standIn(ctx, nil, []standIn{defaultAccount(metav1.NamespaceDefault)}, present)
}

func defaultAccount(namespace string) standIn {
	return standIn{need{accountKind, namespace, "default"}, "", &corev1.ServiceAccount{}}
}

// neverStored is true of what would make the server call an address or change admission, even as a parameter,
// and of pods, which have to wait for all the rest.
func neverStored(e *entry) bool {
	group := e.groupKind().Group
	return group == admissionGroup || group == "apiregistration.k8s.io" || group == definitionKind.Group || e.GroupVersionKind() == podKind
}

// persist stores an object that has passed its dry run, over any other of its name.
func (t *trial) persist(ctx context.Context, e *entry) (stored bool, err error) {
	if !e.own.accepted() {
		return false, nil
	}
	r := e.own.request
	r.persist = true
	a, err := r.send(ctx)
	if err == nil && a.refusal != nil && a.accepted() {
		a, err = t.replace(ctx, r, e.Name)
	}
	if err != nil {
		return false, err
	}
	if a.refusal != nil {
		e.Findings = append(e.Findings, advice.Refusal(e.own.subject, *a.refusal)...)
		return false, nil
	}
	var quota corev1.ResourceQuota
	if e.GroupVersionKind() != quotaKind {
		return true, nil
	}
	if err := json.Unmarshal(a.body, &quota); err != nil {
		return false, err
	}
	// Admission heeds a quota only once its controller has counted. Here nothing is ever used.
	status := corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: corev1.ResourceList{}}
	for name := range status.Hard {
		status.Used[name] = apiresource.Quantity{}
	}
	return true, t.patch(ctx, r.path+"/"+quota.Name+"/status", map[string]corev1.ResourceQuotaStatus{"status": status})
}

// replace turns a create into an update, which most kinds only take with the current version.
func (t *trial) replace(ctx context.Context, r request, name string) (answer, error) {
	r.path += "/" + url.PathEscape(name)
	current, err := request{client: t.admin, method: http.MethodGet, path: r.path, persist: true}.send(ctx)
	var existing metav1.PartialObjectMetadata
	if err != nil || current.refusal != nil {
		return current, err
	}
	if err := json.Unmarshal(current.body, &existing); err != nil {
		return current, err
	}
	r.method = http.MethodPut
	r.body, err = edited(r.body, func(object *unstructured.Unstructured) { object.SetResourceVersion(existing.ResourceVersion) })
	if err != nil {
		return current, err
	}
	return r.send(ctx)
}

// standIn is the plainest object that meets a need. field is where the input names it, or empty if it is implied.
type standIn struct {
	need
	field  string
	object metav1.Object
}

func namespaceOf(e *entry) []standIn {
	if e.Namespace == "" {
		return nil
	}
	return []standIn{{need{namespaceKind, "", e.Namespace}, "metadata.namespace", &corev1.Namespace{}}}
}

func podNeeds(e *entry) []standIn {
	if !makesPods(e) {
		return nil
	}
	template, prefix := advice.PodTemplate(e.Typed())
	if template == nil {
		return nil
	}
	spec := &template.Spec
	needs := []standIn{defaultAccount(e.Namespace)}
	if name := cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount); name != "" {
		needs = append(needs, standIn{need{accountKind, e.Namespace, name}, prefix + "spec.serviceAccountName", &corev1.ServiceAccount{}})
	}
	if name := spec.PriorityClassName; name != "" {
		class := &schedulingv1.PriorityClass{Value: ptr.Deref(spec.Priority, 0), PreemptionPolicy: spec.PreemptionPolicy}
		needs = append(needs, standIn{need{priorityKind, "", name}, prefix + "spec.priorityClassName", class})
	}
	if name := ptr.Deref(spec.RuntimeClassName, ""); name != "" {
		class := &nodev1.RuntimeClass{Handler: "assumed"}
		if spec.Overhead != nil {
			class.Overhead = &nodev1.Overhead{PodFixed: spec.Overhead}
		}
		needs = append(needs, standIn{need{runtimeKind, "", name}, prefix + "spec.runtimeClassName", class})
	}
	return needs
}

func (t *trial) standIn(ctx context.Context, e *entry, wanted []standIn, present map[need]bool) error {
	for _, s := range wanted {
		if present[s.need] {
			continue
		}
		present[s.need] = true
		s.object.SetName(s.name)
		body, err := json.Marshal(s.object)
		if err != nil {
			return err
		}
		// If the name is not a valid one, the object that uses it is refused in its turn.
		a, err := request{client: t.admin, path: t.resources[s.kind].path(s.namespace), body: body, persist: true}.send(ctx)
		if err != nil {
			return err
		}
		if a.refusal == nil && s.field != "" {
			e.add(s.field, verdict.Info, verdict.RuleAssumed, fmt.Sprintf("the input has no valid %s %q, so a plain one was assumed to exist", s.kind.Kind, s.name),
				"add it to the files to check, so that its labels and settings count")
		}
	}
	return nil
}

// store and patch are for the trial's own writes, which have no reason to be refused.
func (t *trial) store(ctx context.Context, path string, object metav1.Object) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return request{client: t.admin, path: path, body: body, persist: true}.mustPass(ctx)
}

func (t *trial) patch(ctx context.Context, path string, mergePatch any) error {
	body, err := json.Marshal(mergePatch)
	if err != nil {
		return err
	}
	return request{client: t.admin, method: http.MethodPatch, path: path, body: body, persist: true}.mustPass(ctx)
}

func (r request) mustPass(ctx context.Context) error {
	a, err := r.send(ctx)
	if err == nil && a.refusal != nil {
		return fmt.Errorf("writing %s: %s", r.path, a.refusal.Message)
	}
	return err
}
