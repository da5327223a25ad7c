package replay

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	schedulingv1alpha2 "k8s.io/api/scheduling/v1alpha2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetsim/fleetsim/sim/internal/apply"
)

// burstClients is how many requests are open at once for pods that arrive together.
const burstClients = 8

// announce logs a pod as submitted, which fixes its place in the queue, and returns it for create.
// A gang's first pod brings its PodGroup, which admission wants to exist first.
func (r *run) announce(ctx context.Context, a arrival) (*corev1.Pod, error) {
	if group := a.track.PodGroup(a.index); group != nil {
		if err := r.createGroup(ctx, group); err != nil {
			return nil, err
		}
	}
	pod := a.track.Pod(a.index)
	r.restarts.remember(pod, a, 0)
	r.cluster.Observer.Submit(pod, a.track.Workload.Name, 0, a.at)
	return pod, nil
}

func (r *run) createGroup(ctx context.Context, group *schedulingv1alpha2.PodGroup) error {
	_, err := r.cluster.Submitter.SchedulingV1alpha2().PodGroups(group.Namespace).Create(ctx, group, metav1.CreateOptions{})
	if refused(err) {
		r.cluster.Observer.Find("skippedObject", fmt.Sprintf("PodGroup %s was refused: %v", group.Name, err))
	} else if err != nil {
		return fmt.Errorf("creating PodGroup %s: %w", group.Name, err)
	}
	return nil
}

// create sends an announced pod. A refusal is an outcome, and no error.
func (r *run) create(ctx context.Context, pod *corev1.Pod) error {
	// The response is left undecoded, as a load generator would leave it.
	err := r.cluster.Submitter.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Body(pod).Do(ctx).Error()
	if refused(err) {
		r.cluster.Observer.Rejected(pod, err.Error())
		return nil
	}
	if err != nil {
		return fmt.Errorf("creating pod %s: %w", pod.Name, err)
	}
	return nil
}

// refused tells the server's verdict on an object from a failure to reach one.
func refused(err error) bool {
	var status apierrors.APIStatus
	return apply.ByWebhook(err) || errors.As(err, &status) && status.Status().Code < 500 && !apierrors.IsTooManyRequests(err)
}
