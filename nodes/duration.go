package nodes

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetsim/fleetsim/nodes/host"
)

// ErrBadDuration marks a mistake in a pod's host.DurationAnnotation, as opposed to a fault of the cluster.
var ErrBadDuration = errors.New("write a duration such as 90s, 1h30m or 2d")

var leadingDays = regexp.MustCompile(`^([0-9.]+)d([0-9.].*)?$`)

// parseDuration reads the value of host.DurationAnnotation: Go's syntax, after an optional number of days.
func parseDuration(text string) (time.Duration, error) {
	days, rest := "0", text
	if match := leadingDays.FindStringSubmatch(text); match != nil {
		days, rest = match[1], "0s"+match[2]
	}
	asHours, daysErr := time.ParseDuration(days + "h")
	remainder, restErr := time.ParseDuration(rest)
	if daysErr != nil || restErr != nil || remainder < 0 || asHours > (math.MaxInt64-remainder)/24 {
		return 0, fmt.Errorf("%q is not a duration from zero to 292 years: %w", text, ErrBadDuration)
	}
	return 24*asHours + remainder, nil
}

// RunTime says how long the pod runs, if it ever finishes.
func RunTime(pod *corev1.Pod) (d time.Duration, finishes bool, err error) {
	text, ok := pod.Annotations[host.DurationAnnotation]
	if !ok {
		return 0, false, nil
	}
	if d, err = parseDuration(text); err != nil {
		return 0, false, fmt.Errorf("pod %s/%s: annotation %s: %w", pod.Namespace, pod.Name, host.DurationAnnotation, err)
	}
	// A kubelet restarts the containers of a Deployment's pod in place, and the pod keeps its devices.
	restartsInPlace := pod.Spec.RestartPolicy == corev1.RestartPolicyAlways && metav1.GetControllerOfNoCopy(pod) != nil
	return d, !restartsInPlace, nil
}
