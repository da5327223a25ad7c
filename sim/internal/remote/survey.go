package remote

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/apply"
	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/internal/timeline"
)

// Finding kinds.
const (
	externalCluster = "externalCluster"
	existingObject  = "existingObject"
	unhonoured      = "unhonouredSetting"
)

var flag = source.Position{File: "--against"}

type survey struct {
	source.Problems
	target   *Target
	scenario *scenario.Scenario
	timeline *timeline.Timeline
	client   kubernetes.Interface
	applier  *apply.Applier
}

// Survey only reads. It returns the scenario without the manifests that the cluster has already, and with
// the survey's findings among its notes. Its error is source.Problems if the scenario cannot play there.
func (t *Target) Survey(ctx context.Context, s *scenario.Scenario, allowRealNodes bool) (*scenario.Scenario, error) {
	adapted := *s
	adapted.Notes = slices.Clone(s.Notes)
	v := &survey{target: t, scenario: &adapted}
	config, err := t.config()
	if err == nil {
		config.Timeout = requestTimeout
		v.client, err = kubernetes.NewForConfig(config)
	}
	if err == nil {
		v.applier, err = apply.New(config)
	}
	if err != nil {
		return nil, source.Problems{{Position: flag, Cause: err.Error(), Fix: "correct the kubeconfig"}}
	}
	if v.timeline, err = timeline.Build(s); err != nil {
		return nil, err
	}
	var version struct{ GitVersion string }
	body, err := v.client.Discovery().RESTClient().Get().AbsPath("/version").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &version)
	}
	for _, step := range []func(context.Context) error{
		func(ctx context.Context) error { return v.nodes(ctx, allowRealNodes) }, v.pods, v.apis, v.objects,
	} {
		if err == nil {
			err = step(ctx)
		}
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		v.Add(flag, fmt.Sprintf("cannot read the cluster at %s: %v", config.Host, err), "check that it is up, and that the kubeconfig's user is an administrator")
	}
	v.confinement()
	v.noteSettings()
	t.Version = version.GitVersion
	return &adapted, v.Err()
}

func (v *survey) note(kind, format string, args ...any) {
	v.scenario.Notes = append(v.scenario.Notes, scenario.Note{Kind: kind, Message: fmt.Sprintf(format, args...)})
}

// eachItem goes through a list page by page.
func eachItem[L runtime.Object, T any](ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error), visit func(*T)) error {
	return pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	}).
		EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
			visit(any(item).(*T))
			return nil
		})
}

// simulated goes by KWOK's annotation, or by the version that its stages report in place of a kubelet's.
func simulated(node *corev1.Node) bool {
	version := node.Status.NodeInfo.KubeletVersion
	return node.Annotations["kwok.x-k8s.io/node"] == "fake" || version == "fake" || strings.HasPrefix(version, "kwok")
}

func (v *survey) nodes(ctx context.Context, allowReal bool) error {
	var realNodes []string
	clashed := sets.New[string]()
	err := eachItem(ctx, v.client.CoreV1().Nodes().List, func(node *corev1.Node) {
		v.target.Shared = true
		if !simulated(node) {
			realNodes = append(realNodes, node.Name)
		}
		if pool, i := v.scenario.PoolOf(node.Name); pool != nil && i < v.scenario.PeakCount(pool) && !clashed.Has(pool.Name) {
			clashed.Insert(pool.Name)
			v.clash(pool.Position, "node "+node.Name, node.Labels, "give the pool another name")
		}
	})
	if len(realNodes) > 0 && !allowReal {
		v.Add(flag, fmt.Sprintf("the cluster has real nodes (%d, such as %s), and a replay loads its control plane heavily", len(realNodes), realNodes[0]),
			"use a cluster made for testing, or add --allow-real-nodes")
	}
	return err
}

func (v *survey) pods(ctx context.Context) error {
	clashed := sets.New[string]()
	return eachItem(ctx, v.client.CoreV1().Pods(metav1.NamespaceAll).List, func(pod *corev1.Pod) {
		v.target.Shared = true
		for _, track := range v.timeline.Tracks {
			w := track.Workload
			if w.Namespace == pod.Namespace && strings.HasPrefix(pod.Name, w.Name+"-") && !clashed.Has(w.Name) &&
				slices.ContainsFunc(track.Arrivals, func(a timeline.Arrival) bool { return a.Name == pod.Name }) {
				clashed.Insert(w.Name)
				v.clash(w.Position, "pod "+pod.Namespace+"/"+pod.Name, pod.Labels, "give the workload another name or namespace")
			}
		}
	})
}

func (v *survey) clash(at source.Position, what string, labels map[string]string, fix string) {
	if run := labels[RunLabel]; run != "" {
		fix = fmt.Sprintf("wait for the run that made it or, if that has ended, delete the objects labelled %s=%s", RunLabel, run)
	}
	v.Add(at, "the cluster has "+what+" already, and a run changes nothing that was there before", fix)
}

// gatedAPIs are the resources that the driver itself watches when a scenario needs their gate.
var gatedAPIs = []struct{ gate, groupVersion, resource string }{
	{"DRADeviceTaintRules", "resource.k8s.io/v1beta2", "devicetaintrules"},
	{"GenericWorkload", "scheduling.k8s.io/v1alpha2", "podgroups"},
}

func serves(client kubernetes.Interface, groupVersion, resource string) (bool, error) {
	list, err := client.Discovery().ServerResourcesForGroupVersion(groupVersion)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource }), err
}

func (v *survey) apis(context.Context) error {
	for _, api := range gatedAPIs {
		if !v.scenario.FeatureGates()[api.gate] {
			continue
		}
		if served, err := serves(v.client, api.groupVersion, api.resource); err != nil {
			return err
		} else if !served {
			v.Add(v.scenario.LineOf("cluster.featureGates."+api.gate), fmt.Sprintf("the scenario needs %s in %s, which the cluster does not serve", api.resource, api.groupVersion),
				fmt.Sprintf("start the cluster with the gate %s and --runtime-config=%s=true", api.gate, api.groupVersion))
		}
	}
	return nil
}

// stored returns nil for an object that the cluster does not have.
func (v *survey) stored(ctx context.Context, object manifest.Object) (*unstructured.Unstructured, error) {
	if object.Name == "" || apply.CallsOut(object) {
		return nil, nil
	}
	stored, err := v.applier.Get(ctx, object)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, nil
	}
	return stored, err
}

func (v *survey) objects(ctx context.Context) error {
	s := v.scenario
	var toApply, untouchable []manifest.Object
	for _, object := range s.Manifests {
		stored, err := v.stored(ctx, object)
		switch {
		case err != nil:
			return err
		case stored == nil:
			toApply = append(toApply, object)
		case stored.GetLabels()[RunLabel] == "" && !apply.MakesPods(object) && apply.KindOf(object) != apply.Node && satisfies(stored, object):
			v.note(existingObject, "%s: the cluster has %s already, with all that the manifest says; it was used and left in place", object.Position, object.ID())
		default:
			v.clash(object.Position, object.ID(), stored.GetLabels(), "rename it, or take it out of the scenario to use the cluster's")
		}
	}
	s.Manifests = toApply
	for _, e := range s.Events {
		untouchable = slices.Concat(untouchable, e.Apply, e.Delete)
	}
	for _, generated := range v.timeline.Setup {
		untouchable = append(untouchable, reference(generated.Object, generated.Position))
	}
	for _, object := range untouchable {
		if stored, err := v.stored(ctx, object); err != nil {
			return err
		} else if stored != nil {
			v.clash(object.Position, object.ID(), stored.GetLabels(), "use another name or namespace")
		}
	}
	return v.borrowed(ctx)
}

// borrowed looks at the objects that a run creates only if they are missing.
func (v *survey) borrowed(ctx context.Context) error {
	top := v.scenario.LineOf("fleet")
	var objects []manifest.Object
	for _, class := range gpu.Classes() {
		objects = append(objects, reference(class, top))
	}
	for _, w := range v.scenario.Workloads {
		objects = append(objects, manifest.Object{Position: w.LineOf("namespace"), APIVersion: "v1", Kind: "Namespace", Name: w.Namespace})
	}
	for _, object := range objects {
		stored, err := v.stored(ctx, object)
		switch {
		case err != nil:
			return err
		case stored == nil:
		case stored.GetLabels()[RunLabel] != "":
			// The other run would take it away in the middle of this one.
			v.clash(object.Position, object.ID(), stored.GetLabels(), "")
		case object.Kind != "Namespace":
			v.note(existingObject, "the cluster's own %s was used in place of fleetsim's", object.ID())
		}
	}
	return nil
}

// reference names a typed object, without its content.
func reference(typed runtime.Object, at source.Position) manifest.Object {
	metadata := typed.(metav1.Object)
	object := manifest.Object{Position: at, Namespace: metadata.GetNamespace(), Name: metadata.GetName()}
	object.APIVersion, object.Kind = typed.GetObjectKind().GroupVersionKind().ToAPIVersionAndKind()
	return object
}

// satisfies says whether applying the manifest would change nothing.
func satisfies(stored *unstructured.Unstructured, object manifest.Object) bool {
	var wanted unstructured.Unstructured
	return wanted.UnmarshalJSON(object.JSON) == nil && contains(stored.Object, wanted.Object)
}

// contains allows for the fields that a server fills in, but not for further items in a list.
func contains(stored, wanted any) bool {
	switch wanted := wanted.(type) {
	case nil:
		return true
	case map[string]any:
		fields, _ := stored.(map[string]any)
		for key, value := range wanted {
			if !contains(fields[key], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := stored.([]any)
		return slices.EqualFunc(items, wanted, contains)
	}
	return equality.Semantic.DeepEqual(stored, wanted)
}
