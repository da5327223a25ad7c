package apiserver

import (
	"context"
	"fmt"
	"io/fs"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/fleetsim/fleetsim/fixtures"
)

func libraryPolicy(t testing.TB, name string) string {
	manifest, err := fs.ReadFile(fixtures.Policies, "policies/"+name+".yaml")
	require.NoError(t, err)
	return string(manifest)
}

// runPod makes the five writes that bring a pod with one claim to Running.
func runPod(ctx context.Context, client kubernetes.Interface, namespace, name string) error {
	pods, claims := client.CoreV1().Pods(namespace), client.ResourceV1().ResourceClaims(namespace)
	claim, err := claims.Create(ctx, &resourcev1.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{
			{Name: "gpu", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: "gpu.example.com"}},
		}}},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	pod := newPod(name)
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: &name}}
	if pod, err = pods.Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		return err
	}
	claim.Status.Allocation = &resourcev1.AllocationResult{Devices: resourcev1.DeviceAllocationResult{
		Results: []resourcev1.DeviceRequestAllocationResult{{Request: "gpu", Driver: "gpu.example.com", Pool: "node", Device: "gpu-0"}},
	}}
	claim.Status.ReservedFor = []resourcev1.ResourceClaimConsumerReference{{Resource: "pods", Name: name, UID: pod.UID}}
	if _, err := claims.UpdateStatus(ctx, claim, metav1.UpdateOptions{}); err != nil {
		return err
	}
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: name}, Target: corev1.ObjectReference{Name: "node"}}
	if err := pods.Bind(ctx, binding, metav1.CreateOptions{}); err != nil {
		return err
	}
	pod.ResourceVersion, pod.Status.Phase = "", corev1.PodRunning
	_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

// operator returns a client that RBAC, and not a privileged group, allows everything.
func (c *cluster) operator(t testing.TB) kubernetes.Interface {
	c.apply(t, "", `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: User, name: operator}]`)
	return kubernetes.NewForConfigOrDie(c.ClientConfig("operator"))
}

func BenchmarkStart(b *testing.B) {
	for _, shortcuts := range []bool{false, true} {
		b.Run(fmt.Sprint("shortcuts=", shortcuts), func(b *testing.B) {
			for b.Loop() {
				start(b, Config{Dir: b.TempDir(), Shortcuts: shortcuts}).Stop()
			}
		})
	}
}

// BenchmarkPodLifecycle measures the API server's share of running a pod, from one client and from eight.
func BenchmarkPodLifecycle(b *testing.B) {
	for _, shortcuts := range []bool{false, true} {
		for _, clients := range []int{1, 8} {
			b.Run(fmt.Sprintf("shortcuts=%t/clients=%d", shortcuts, clients), func(b *testing.B) {
				c := sharedCluster(b, shortcuts)
				c.applyForTest(b, libraryPolicy(b, "team-label"))
				c.applyForTest(b, libraryPolicy(b, "user-namespaces"))
				client, namespace := c.operator(b), c.newNamespace(b, map[string]string{"team": "vision"})
				var group errgroup.Group
				group.SetLimit(clients)
				b.ReportAllocs()
				b.ResetTimer()
				for i := range b.N {
					group.Go(func() error { return runPod(b.Context(), client, namespace, "pod-"+strconv.Itoa(i)) })
				}
				require.NoError(b, group.Wait())
			})
		}
	}
}

// BenchmarkWriteToWatch measures the step that bounds the virtual clock: one write, and the wait for its event.
func BenchmarkWriteToWatch(b *testing.B) {
	for _, shortcuts := range []bool{false, true} {
		b.Run(fmt.Sprint("shortcuts=", shortcuts), func(b *testing.B) {
			c := sharedCluster(b, shortcuts)
			maps := c.operator(b).CoreV1().ConfigMaps(c.newNamespace(b, nil))
			events, err := maps.Watch(b.Context(), metav1.ListOptions{})
			require.NoError(b, err)
			defer events.Stop()
			for i := 0; b.Loop(); i++ {
				_, err := maps.Create(b.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i)}}, metav1.CreateOptions{})
				require.NoError(b, err)
				<-events.ResultChan()
			}
		})
	}
}
