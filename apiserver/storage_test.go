package apiserver

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
)

// nextRevisions returns the versions of the next events.
func nextRevisions(t *testing.T, w watch.Interface, count int) []uint64 {
	var revisions []uint64
	for range count {
		event, open := <-w.ResultChan()
		require.True(t, open, "the watch ended after %d of %d events", len(revisions), count)
		object, err := meta.Accessor(event.Object)
		require.NoError(t, err, "%v", event.Object)
		revision, err := strconv.ParseUint(object.GetResourceVersion(), 10, 64)
		require.NoError(t, err)
		revisions = append(revisions, revision)
	}
	return revisions
}

func TestOnWriteReportsTheRevisionsThatAWatchSees(t *testing.T) {
	eitherWay(t, func(t *testing.T, c *cluster) {
		inNamespace := func(resource string) dynamic.ResourceInterface {
			return c.dynamic.Resource(corev1.SchemeGroupVersion.WithResource(resource)).Namespace(c.newNamespace(t, nil))
		}
		tests := []struct {
			name             string
			resource         schema.GroupResource
			apiVersion, kind string
			client           dynamic.ResourceInterface
		}{
			{"for a built-in resource", corev1.Resource("secrets"), "v1", "Secret", inNamespace("secrets")},
			{"for a custom resource", schema.GroupResource{Group: "example.com", Resource: "widgets"}, "example.com/v1", "Widget", c.defineWidgets(t)},
		}
		for _, test := range tests {
			t.Run(test.name, func(t *testing.T) {
				ctx, client := t.Context(), test.client
				list, err := client.List(ctx, metav1.ListOptions{})
				require.NoError(t, err)
				w, err := client.Watch(ctx, metav1.ListOptions{ResourceVersion: list.GetResourceVersion()})
				require.NoError(t, err)
				defer w.Stop()
				c.takeWrites(test.resource)

				object := &unstructured.Unstructured{}
				object.SetGroupVersionKind(schema.FromAPIVersionAndKind(test.apiVersion, test.kind))
				object.SetName("written")
				_, err = client.Create(ctx, object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
				require.NoError(t, err)
				_, err = client.Create(ctx, object, metav1.CreateOptions{})
				require.NoError(t, err)
				_, err = client.Create(ctx, object, metav1.CreateOptions{})
				require.True(t, apierrors.IsAlreadyExists(err))
				for range 2 { // The second changes nothing.
					_, err = client.Patch(ctx, "written", types.MergePatchType, []byte(`{"metadata": {"labels": {"a": "b"}}}`), metav1.PatchOptions{})
					require.NoError(t, err)
				}
				require.NoError(t, client.Delete(ctx, "written", metav1.DeleteOptions{}))

				reported := c.takeWrites(test.resource)
				assert.Equal(t, nextRevisions(t, w, 3), reported)
			})
		}
	})
}

func TestShortcutsGiveTheSameOutcomes(t *testing.T) {
	type outcome struct {
		PodSpec     corev1.PodSpec
		Phase       corev1.PodPhase
		Allocation  *resourcev1.AllocationResult
		Counter     string
		Pages       [][]string
		Refusals    map[string]int32
		EventReason string
	}
	var outcomes []outcome
	eitherWay(t, func(t *testing.T, c *cluster) {
		ctx, client, namespace := t.Context(), c.operator(t), c.newNamespace(t, nil)
		got := outcome{Refusals: map[string]int32{}}
		refused := func(what string, err error) {
			var status *apierrors.StatusError
			require.ErrorAs(t, err, &status, what)
			got.Refusals[what] = status.Status().Code
		}
		for _, name := range []string{"a", "b", "c"} {
			require.NoError(t, runPod(ctx, client, namespace, name))
		}
		pods, maps := client.CoreV1().Pods(namespace), client.CoreV1().ConfigMaps(namespace)
		pod, err := pods.Get(ctx, "a", metav1.GetOptions{})
		require.NoError(t, err)
		assert.Equal(t, c.config.Shortcuts, pod.ManagedFields == nil)
		claim, err := client.ResourceV1().ResourceClaims(namespace).Get(ctx, "a", metav1.GetOptions{})
		require.NoError(t, err)
		got.PodSpec, got.Phase, got.Allocation = pod.Spec, pod.Status.Phase, claim.Status.Allocation

		for options := (metav1.ListOptions{Limit: 2}); len(got.Pages) == 0 || options.Continue != ""; {
			page, err := pods.List(ctx, options)
			require.NoError(t, err)
			var names []string
			for _, item := range page.Items {
				names = append(names, item.Name)
			}
			got.Pages, options.Continue = append(got.Pages, names), page.Continue
		}

		counter, err := maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "counter"}, Data: map[string]string{"n": ""}}, metav1.CreateOptions{})
		require.NoError(t, err)
		var writers errgroup.Group
		for range 20 {
			writers.Go(func() error {
				backoff := retry.DefaultRetry
				backoff.Steps = 1000
				return retry.RetryOnConflict(backoff, func() error {
					current, err := maps.Get(ctx, "counter", metav1.GetOptions{})
					if err != nil {
						return err
					}
					current.Data["n"] += "i"
					_, err = maps.Update(ctx, current, metav1.UpdateOptions{})
					return err
				})
			})
		}
		require.NoError(t, writers.Wait())
		_, err = maps.Update(ctx, counter, metav1.UpdateOptions{})
		refused("stale update", err)
		refused("stale delete", maps.Delete(ctx, "counter", *metav1.NewRVDeletionPrecondition(counter.ResourceVersion)))
		_, err = maps.Apply(ctx, applycorev1.ConfigMap("counter", namespace).WithData(map[string]string{"n": "mine"}), metav1.ApplyOptions{FieldManager: "late"})
		refused("conflicting apply", err)
		_, err = maps.Get(ctx, "absent", metav1.GetOptions{})
		refused("absent", err)
		huge := newPod("huge")
		huge.Spec.Containers[0].Args = []string{strings.Repeat("x", 1700<<10)}
		_, err = pods.Create(ctx, huge, metav1.CreateOptions{})
		refused("too large for etcd", err)
		counter, err = maps.Get(ctx, "counter", metav1.GetOptions{})
		require.NoError(t, err)
		got.Counter = counter.Data["n"]

		// Events are stored with a lease and have no watch cache.
		events := client.CoreV1().Events(namespace)
		_, err = events.Create(ctx, &corev1.Event{ObjectMeta: metav1.ObjectMeta{Name: "e"}, InvolvedObject: corev1.ObjectReference{Namespace: namespace}, Reason: "Tested"}, metav1.CreateOptions{})
		require.NoError(t, err)
		event, err := events.Get(ctx, "e", metav1.GetOptions{})
		require.NoError(t, err)
		got.EventReason = event.Reason
		assert.Equal(t, c.config.Shortcuts, len(c.Shortcuts()) > 0)
		outcomes = append(outcomes, got)
	})
	require.Len(t, outcomes, 2)
	assert.Equal(t, outcomes[0], outcomes[1])
	assert.Equal(t, strings.Repeat("i", 20), outcomes[1].Counter)
	assert.Equal(t, [][]string{{"a", "b"}, {"c"}}, outcomes[1].Pages)
}

func TestAConsistentListHoldsEveryEarlierWrite(t *testing.T) {
	c := sharedCluster(t, true)
	maps := c.admin.CoreV1().ConfigMaps(c.newNamespace(t, nil))
	for i := range 100 {
		_, err := maps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i)}}, metav1.CreateOptions{})
		require.NoError(t, err)
		list, err := maps.List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		require.Len(t, list.Items, i+1)
	}
}

func TestCompactionBreaksNeitherWatchesNorPagedLists(t *testing.T) {
	eitherWay(t, func(t *testing.T, c *cluster) {
		ctx, namespace := t.Context(), c.newNamespace(t, nil)
		maps := c.admin.CoreV1().ConfigMaps(namespace)
		w, err := maps.Watch(ctx, metav1.ListOptions{})
		require.NoError(t, err)
		defer w.Stop()
		for i := range 30 {
			_, err := maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i)}}, metav1.CreateOptions{})
			require.NoError(t, err)
			require.NoError(t, c.Compact(ctx))
		}
		assert.IsIncreasing(t, nextRevisions(t, w, 30))

		c.newNamespace(t, nil) // Moves etcd past the last write of a ConfigMap.
		require.NoError(t, c.Compact(ctx))
		first, err := maps.List(ctx, metav1.ListOptions{Limit: 20})
		require.NoError(t, err)
		second, err := maps.List(ctx, metav1.ListOptions{Limit: 20, Continue: first.Continue})
		require.NoError(t, err)
		assert.Len(t, second.Items, 10)
	})
}

func TestABurstDropsNoWatchAndHistoryIsCompacted(t *testing.T) {
	const burst = 20_000
	c := ownCluster(t, Config{Shortcuts: true})
	ctx, namespace := t.Context(), c.newNamespace(t, nil)
	pods := c.admin.CoreV1().Pods(namespace)
	before, err := pods.List(ctx, metav1.ListOptions{})
	require.NoError(t, err)
	// Nobody reads this watch until the burst is over. Upstream alone would end it within the first second.
	stalled, err := pods.Watch(ctx, metav1.ListOptions{ResourceVersion: before.ResourceVersion})
	require.NoError(t, err)
	defer stalled.Stop()

	var clients errgroup.Group
	clients.SetLimit(32)
	for i := range burst {
		clients.Go(func() error {
			_, err := pods.Create(ctx, newPod("pod-"+strconv.Itoa(i)), metav1.CreateOptions{})
			return err
		})
	}
	require.NoError(t, clients.Wait())

	seen := nextRevisions(t, stalled, burst)
	written := c.takeWrites(corev1.Resource("pods"))
	slices.Sort(written)
	assert.True(t, slices.Equal(written, seen), "the watch did not deliver each write once and in order")

	// Events have no watch cache, so an exact list of them shows what etcd still holds.
	assert.Eventually(t, func() bool {
		_, err := c.admin.CoreV1().Events("").List(ctx, metav1.ListOptions{ResourceVersion: fmt.Sprint(seen[0]), ResourceVersionMatch: metav1.ResourceVersionMatchExact})
		return apierrors.IsResourceExpired(err)
	}, patience, 10*time.Millisecond)
}

func newSlice(name string, memories ...string) *resourcev1.ResourceSlice {
	slice := &resourcev1.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       resourcev1.ResourceSliceSpec{Driver: "gpu.example.com", NodeName: &name, Pool: resourcev1.ResourcePool{Name: name, ResourceSliceCount: 1}},
	}
	for i, memory := range memories {
		amount := resource.MustParse(memory)
		slice.Spec.Devices = append(slice.Spec.Devices, resourcev1.Device{
			Name:             "gpu-" + strconv.Itoa(i),
			Attributes:       map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"profile": {StringValue: &memory}, "shared": {BoolValue: ptr.To(true)}},
			Capacity:         map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"memory": {Value: amount}},
			ConsumesCounters: []resourcev1.DeviceCounterConsumption{{CounterSet: "card", Counters: map[string]resourcev1.Counter{"memory": {Value: amount}}}},
		})
	}
	return slice
}

func TestInternSliceSharesEqualMapsOnly(t *testing.T) {
	first, second := newSlice("first", "10Gi", "20Gi"), newSlice("second", "20Gi")
	InternSlice(first)
	InternSlice(second)
	assert.Empty(t, cmp.Diff(newSlice("first", "10Gi", "20Gi"), first))
	addresses := func(device resourcev1.Device) []uintptr {
		return []uintptr{reflect.ValueOf(device.Attributes).Pointer(), reflect.ValueOf(device.Capacity).Pointer(), reflect.ValueOf(device.ConsumesCounters[0].Counters).Pointer()}
	}
	assert.Equal(t, addresses(first.Spec.Devices[1]), addresses(second.Spec.Devices[0]))
}

func TestInternSliceSharesTheEqualEntriesOfUnequalMaps(t *testing.T) {
	slice := newSlice("first", "30Gi", "40Gi")
	InternSlice(slice)
	assert.Empty(t, cmp.Diff(newSlice("first", "30Gi", "40Gi"), slice))
	assert.Same(t, slice.Spec.Devices[0].Attributes["shared"].BoolValue, slice.Spec.Devices[1].Attributes["shared"].BoolValue)
}

func TestChangingOneSliceLeavesItsTwinAlone(t *testing.T) {
	eitherWay(t, func(t *testing.T, c *cluster) {
		ctx, client := t.Context(), c.admin.ResourceV1().ResourceSlices()
		for _, name := range []string{"changed", "twin"} {
			_, err := client.Create(ctx, newSlice(name, "10Gi"), metav1.CreateOptions{})
			require.NoError(t, err)
			defer func() { require.NoError(t, client.Delete(ctx, name, metav1.DeleteOptions{})) }()
		}
		_, err := client.Patch(ctx, "changed", types.JSONPatchType, []byte(`[{"op": "replace", "path": "/spec/devices/0/capacity/memory/value", "value": "5Gi"}]`), metav1.PatchOptions{})
		require.NoError(t, err)

		list, err := client.List(ctx, metav1.ListOptions{})
		require.NoError(t, err)
		require.Len(t, list.Items, 2)
		changed := list.Items[0].Spec.Devices[0].Capacity["memory"].Value
		assert.Equal(t, "5Gi", changed.String())
		assert.Empty(t, cmp.Diff(newSlice("twin", "10Gi").Spec, list.Items[1].Spec))
	})
}
