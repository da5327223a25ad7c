package main

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fleetsim/fleetsim/bench/internal/stack"
	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim"
	"github.com/fleetsim/fleetsim/sim/result"
)

const againstFile = "testdata/against.yaml"

func TestMain(m *testing.M) {
	stack.Serve()
	sim.ServeWorker()
	os.Exit(m.Run())
}

// inventory gives the version of every object that does not come and go by itself.
func inventory(t *testing.T, s *stack.Stack) map[string]string {
	config, err := clientcmd.BuildConfigFromFlags("", s.Kubeconfig)
	require.NoError(t, err)
	config.QPS = -1
	lists, err := s.Client.Discovery().ServerPreferredResources()
	require.NoError(t, err)
	resources, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists))
	require.NoError(t, err)
	client, objects := metadata.NewForConfigOrDie(config), map[string]string{}
	for resource := range resources {
		if slices.Contains([]string{"events", "leases", "endpoints", "flowschemas", "apiservices"}, resource.Resource) {
			continue
		}
		list, err := client.Resource(resource).List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		for _, object := range list.Items {
			version := object.ResourceVersion
			// Controllers and KWOK go on writing to these.
			if slices.Contains([]string{"nodes", "clusterroles", "pods"}, resource.Resource) {
				version = string(object.UID)
			}
			if !strings.HasPrefix(object.Namespace, "kube-") {
				objects[resource.Resource+"/"+object.Namespace+"/"+object.Name] = version
			}
		}
	}
	return objects
}

func messages(r *result.Result, kind string) (all string) {
	for _, f := range r.Findings {
		if f.Kind == kind {
			all += f.Message + "\n"
		}
	}
	return all
}

// TestAgainst runs its steps in order on one stock stack, which gains objects of its own as they go.
func TestAgainst(t *testing.T) {
	ctx := t.Context()
	s, err := stack.Start(ctx)
	require.NoError(t, err)
	t.Cleanup(func() {
		memory, err := s.Stop()
		assert.NoError(t, err)
		assert.Greater(t, memory, int64(100<<20))
		assert.NoFileExists(t, s.Kubeconfig)
	})
	require.NoError(t, s.AwaitControllers(ctx))
	core, create := s.Client.CoreV1(), metav1.CreateOptions{}
	options := func(set ...string) sim.Options {
		return sim.Options{Set: set, Against: &sim.Against{Kubeconfig: s.Kubeconfig, QuietPeriod: 2 * time.Second}}
	}
	// The steps that are about cleaning up need no namespace, whose removal takes seconds.
	small := []string{"manifests=[]", "events=[]", "workloads=[{name: long, count: 2, gpu: {count: 1}}]"}
	await := func(ctx context.Context, done func() bool) error {
		return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return done(), nil })
	}

	_, err = core.ConfigMaps("default").Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}, Data: map[string]string{"a": "b", "c": "d"}}, create)
	require.NoError(t, err)
	_, err = s.Client.ResourceV1().DeviceClasses().Create(ctx, gpu.Classes()[1], create)
	require.NoError(t, err)
	require.NoError(t, await(ctx, func() bool { return inventory(t, s)["configmaps/default/kube-root-ca.crt"] != "" }))

	t.Run("a scenario plays in full and leaves the cluster as it was", func(t *testing.T) {
		before, o := inventory(t, s), options()
		o.Dump = filepath.Join(t.TempDir(), "dump.json")
		r, err := sim.Run(ctx, againstFile, o)
		require.NoError(t, err)
		assert.Equal(t, before, inventory(t, s))

		// Two nodes have eight cards for nine long pods, beside the Deployment's two.
		assert.Equal(t, result.Pods{Submitted: 17, Succeeded: 6, Running: 10, Pending: 1}, r.Pods)
		assert.Equal(t, new(100.0), r.GPU.AllocatedPercent)
		require.Len(t, r.Pending, 1)
		assert.Equal(t, "exhausted", r.Pending[0].Cause)
		assert.True(t, r.Passed)
		assert.NotNil(t, r.Throughput.PodsPerSecond)
		assert.Equal(t, new(15), r.Request.Count)

		assert.Nil(t, r.Admission.Count)
		assert.Zero(t, r.Admission.Latency)
		assert.Empty(t, r.Admission.Policies)
		assert.Zero(t, r.Counts)
		assert.Nil(t, r.Scheduler.Attempts)
		assert.Nil(t, r.PeakMemoryBytes)
		assert.Equal(t, result.External, r.Environment.SchedulerProfile)
		assert.Empty(t, r.Environment.Shortcuts)
		assert.Contains(t, messages(r, "unhonouredSetting"), "against.yaml:4: scheduler.profile")
		assert.Contains(t, messages(r, "existingObject"), "against.yaml:8: the cluster has ConfigMap/default/settings")
		assert.Contains(t, messages(r, "existingObject"), "DeviceClass/mig.nvidia.com")
		assert.Contains(t, messages(r, "externalCluster"), "after 2s without a change")
		assert.Empty(t, messages(r, "unmatchedPolicy"))

		data, err := os.ReadFile(o.Dump)
		require.NoError(t, err)
		var dump metav1.PartialObjectMetadataList
		require.NoError(t, json.Unmarshal(data, &dump))
		mutated := 0
		for _, object := range dump.Items {
			assert.NotEmpty(t, object.Labels["fleetsim.io/run"], object.Kind+" "+object.Name)
			if object.Labels["team"] == "research" {
				mutated++
			}
		}
		assert.Equal(t, 6, mutated, "the policy is in force for the first pod")
	})

	t.Run("the cluster's own controllers evict for a taint and a drain, and the pods are replaced", func(t *testing.T) {
		before := inventory(t, s)
		r, err := sim.Run(ctx, againstFile, options("manifests=[]", "fleet.gpu.count=2", "fleet.gpu.gpu.count=1",
			"workloads=[{name: long, count: 2, restart: true, gpu: {count: 1}}]",
			`events=[{after: long, taintDevices: {node: gpu-0, key: example.com/xid, effect: NoExecute}}, {after: long, drainNodes: {names: [gpu-1]}}]`))
		require.NoError(t, err)
		assert.Equal(t, result.Pods{Submitted: 4, Evicted: 2, Pending: 2}, r.Pods)
		require.Len(t, r.Faults, 2)
		assert.Equal(t, []int{1, 1}, []int{r.Faults[0].PodsEvicted, r.Faults[1].PodsEvicted})
		assert.Equal(t, before, inventory(t, s))
	})

	t.Run("an interrupted run cleans up", func(t *testing.T) {
		before := inventory(t, s)
		running, interrupt := context.WithCancel(ctx)
		defer interrupt()
		go func() {
			defer interrupt()
			_ = await(running, func() bool {
				pod, err := core.Pods("default").Get(running, "long-1", metav1.GetOptions{})
				return err == nil && pod.Status.Phase == corev1.PodRunning
			})
		}()
		r, err := sim.Run(running, againstFile, options(append(small, "workloads.long.duration=1h")...))
		require.NoError(t, err)
		assert.True(t, r.Partial)
		assert.Equal(t, before, inventory(t, s))
	})

	t.Run("an object that another made during the run is not touched, and the failed run cleans up", func(t *testing.T) {
		before := inventory(t, s)
		made := make(chan *corev1.ConfigMap, 1)
		go func() {
			_ = await(ctx, func() bool {
				_, err := core.Nodes().Get(ctx, "gpu-0", metav1.GetOptions{})
				return err == nil
			})
			theirs, _ := core.ConfigMaps("default").Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "late"}}, create)
			made <- theirs
		}()
		_, err := sim.Run(ctx, againstFile, options(append(small, "events=[{at: 1s, delete: [{apiVersion: v1, kind: ConfigMap, metadata: {name: late}}]}]")...))
		assert.ErrorContains(t, err, `"late" does not belong to this run`)
		before["configmaps/default/late"] = (<-made).ResourceVersion
		assert.Equal(t, before, inventory(t, s))
	})

	_, err = core.Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "metal-0"}}, create)
	require.NoError(t, err)
	require.NoError(t, await(ctx, func() bool {
		// KWOK manages every node here, and puts its own version where a kubelet's would be.
		node, err := core.Nodes().Get(ctx, "metal-0", metav1.GetOptions{})
		if err != nil || len(node.Status.Conditions) == 0 || len(node.Spec.Taints) > 0 {
			return false
		}
		node.Status.NodeInfo.KubeletVersion = "v1.36.0"
		_, err = core.Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
		return err == nil
	}))

	for name, test := range map[string]struct{ set, want string }{
		"a cluster with a real node is refused":    {"seed=1", "real nodes (1, such as metal-0)"},
		"the virtual clock is refused":             {"clock=virtual", "cannot be put on the virtual clock"},
		"a node failure is refused":                {"events=[{at: 1s, failNodes: {pool: gpu}}]", "failNodes needs fleetsim's own nodes"},
		"a gang is refused without its API":        {"workloads.long.gang=3", "needs podgroups"},
		"a node's name cannot be taken":            {"fleet=[{name: gpu, count: 1}, {name: metal, count: 1}]", "the cluster has node metal-0 already"},
		"a manifest cannot change an object":       {"manifests=[{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {a: b}}}]", "the cluster has Namespace/default already"},
		"an event cannot delete an object":         {"events=[{at: 1s, delete: [{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}]}]", "the cluster has ConfigMap/settings already"},
		"a pod cannot be pinned to another's node": {"workloads.long.template={spec: {nodeName: metal-0}}", "nodeName metal-0 is not a node of the scenario"},
	} {
		t.Run(name, func(t *testing.T) {
			before := inventory(t, s)
			_, err := sim.Run(ctx, againstFile, options(test.set))
			assert.ErrorContains(t, err, test.want)
			assert.True(t, sim.IsBadInput(err))
			assert.Equal(t, before, inventory(t, s))
		})
	}

	t.Run("no kubeconfig is read by default", func(t *testing.T) {
		t.Setenv("KUBECONFIG", s.Kubeconfig)
		empty := filepath.Join(t.TempDir(), "empty")
		require.NoError(t, os.WriteFile(empty, nil, 0o600))
		for path, want := range map[string]string{"": "there is no default", empty: "no current-context"} {
			_, err := sim.Run(ctx, againstFile, sim.Options{Against: &sim.Against{Kubeconfig: path}})
			assert.ErrorContains(t, err, want)
		}
	})

	t.Run("with leave, a run keeps off the real node and the cluster's pods keep off the run's", func(t *testing.T) {
		_, err := core.Pods("default").Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "theirs"}, Spec: corev1.PodSpec{
			NodeSelector: map[string]string{"fleetsim.io/pool": "gpu"}, Containers: []corev1.Container{{Name: "main", Image: "registry.example.com/web:1"}},
		}}, create)
		require.NoError(t, err)
		before, o := inventory(t, s), options(append(small, "workloads=[{name: plain, count: 3, cpu: 64}]")...)
		o.Against.AllowRealNodes = true
		r, err := sim.Run(ctx, againstFile, o)
		require.NoError(t, err)
		// The scenario's one node has 128 CPUs, and the real one has room for the third pod.
		assert.Equal(t, result.Pods{Submitted: 3, Running: 2, Pending: 1}, r.Pods)
		assert.Equal(t, 1, r.Fleet.Nodes)
		assert.Equal(t, before, inventory(t, s))
		theirs, err := core.Pods("default").Get(ctx, "theirs", metav1.GetOptions{})
		require.NoError(t, err)
		assert.Empty(t, theirs.Spec.NodeName)
	})
}
