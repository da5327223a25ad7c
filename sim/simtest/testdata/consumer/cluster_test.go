package consumer

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/fleetsim/fleetsim/sim/simtest"
)

func TestPodGetsItsCards(t *testing.T) {
	cluster := simtest.Start(t, "")
	pods := kubernetes.NewForConfigOrDie(cluster.Config()).CoreV1().Pods("default")
	_, err := pods.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "trainer"},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "main", Image: "trainer",
			Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("5")}},
		}}},
	}, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	cluster.Settle()
	if status := cluster.Status(); status.Running != 1 {
		t.Errorf("the pod is not running: %v", status.Causes)
	}
	if allocated := *cluster.Stop().GPU.AllocatedPercent; allocated != 25 {
		t.Errorf("5 of 20 cards came to %v%%", allocated)
	}
}
