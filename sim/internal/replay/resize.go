package replay

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
)

// resize asks the resize subresource for each live pod of the workload, in timeline order, and says what it did.
func (r *run) resize(ctx context.Context, e *scenario.Event) (detail string, err error) {
	observer := r.cluster.Observer
	client := r.cluster.Admin.CoreV1().Pods(r.Scenario.Workload(e.Resize.Workload).Namespace)
	list, err := client.List(ctx, metav1.ListOptions{LabelSelector: scenario.WorkloadLabel + "=" + e.Resize.Workload})
	if err != nil {
		return "", err
	}
	pods := slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return podutil.IsPodTerminal(&pod) || pod.DeletionTimestamp != nil })
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return observer.Identify(&a).Compare(observer.Identify(&b)) })
	asked := 0
	for i := range pods {
		pod := &pods[i]
		patch, err := resizePatch(pod, e.Resize)
		if err != nil {
			return "", err
		}
		resized, err := client.Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "resize")
		switch {
		case apierrors.IsForbidden(err) || apierrors.IsInvalid(err):
			observer.KubeletReported(host.Report{Node: pod.Spec.NodeName, Pod: pod, Resize: host.Refused})
			// Validation goes on to print the pod's whole spec.
			reason, _, _ := strings.Cut(strings.ReplaceAll(err.Error(), `"`+pod.Name+`"`, "of "+e.Resize.Workload), "\n")
			observer.Find("resizeRefused", fmt.Sprintf("%s: %s", e.Position, reason))
		case apierrors.IsNotFound(err):
			continue
		case err != nil:
			return "", err
		case resized.Generation == pod.Generation:
			continue
		case resized.Spec.NodeName == "": // No kubelet has a say yet.
			observer.KubeletReported(host.Report{Pod: pod, Resize: host.Applied})
		}
		asked++
	}
	if asked == 0 {
		return "", nil
	}
	return fmt.Sprintf("%d of %s", asked, e.Resize.Workload), nil
}

func resizePatch(pod *corev1.Pod, size *scenario.NewSize) ([]byte, error) {
	spec, c := coreapply.PodSpec(), &pod.Spec.Containers[0]
	named := func(c corev1.Container) bool { return c.Name == size.Container }
	initIndex := slices.IndexFunc(pod.Spec.InitContainers, named)
	if i := slices.IndexFunc(pod.Spec.Containers, named); i >= 0 {
		c = &pod.Spec.Containers[i]
	}
	switch {
	case initIndex >= 0:
		c = &pod.Spec.InitContainers[initIndex]
		spec.WithInitContainers(coreapply.Container().WithName(c.Name).WithResources(newResources(&c.Resources, size)))
	case atPodLevel(pod, size):
		spec.WithResources(newResources(pod.Spec.Resources, size))
	default:
		spec.WithContainers(coreapply.Container().WithName(c.Name).WithResources(newResources(&c.Resources, size)))
	}
	return json.Marshal((&coreapply.PodApplyConfiguration{}).WithSpec(spec))
}

func atPodLevel(pod *corev1.Pod, size *scenario.NewSize) bool {
	if size.Level != "" || size.Container != "" || pod.Spec.Resources == nil {
		return size.Level == scenario.PodLevel
	}
	for name := range pod.Spec.Containers[0].Resources.Requests {
		_, requested := size.Requests[name]
		if _, limited := size.Limits[name]; requested || limited {
			return false
		}
	}
	return true
}

// newResources moves a limit along with a request that it equals, so that a Guaranteed pod stays one.
func newResources(now *corev1.ResourceRequirements, size *scenario.NewSize) *coreapply.ResourceRequirementsApplyConfiguration {
	limits := corev1.ResourceList{}
	for name, request := range size.Requests {
		if now != nil && !now.Limits.Name(name, "").IsZero() && now.Limits[name].Equal(now.Requests[name]) {
			limits[name] = request
		}
	}
	maps.Copy(limits, size.Limits)
	resources := coreapply.ResourceRequirements()
	if len(size.Requests) > 0 {
		resources.WithRequests(size.Requests)
	}
	if len(limits) > 0 {
		resources.WithLimits(limits)
	}
	return resources
}
