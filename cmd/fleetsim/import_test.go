package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/fleetsim/fleetsim/sim/result"
)

// holdings describes a dump's pods, slices and claims, and checks that what they refer to exists.
func holdings(t *testing.T, path string) (lines []string) {
	t.Helper()
	var list struct{ Items []json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(read(t, path)), &list))
	var objects []metav1.Object
	names := map[types.UID]string{}
	for _, item := range list.Items {
		decoded, _, err := scheme.Codecs.UniversalDeserializer().Decode(item, nil, nil)
		require.NoError(t, err)
		o := decoded.(metav1.Object)
		objects, names[o.GetUID()] = append(objects, o), o.GetName()
	}
	for _, o := range objects {
		var related []string
		for _, owner := range o.GetOwnerReferences() {
			related = append(related, "owned by "+names[owner.UID])
		}
		switch o := o.(type) {
		case *corev1.Pod:
			claims, err := json.Marshal([]any{o.Status.ResourceClaimStatuses, o.Status.ExtendedResourceClaimStatus})
			require.NoError(t, err)
			lines = append(lines, fmt.Sprintf("pod %s %s on %q with %s", o.Name, o.Status.Phase, o.Spec.NodeName, claims))
		case *resourcev1.ResourceSlice:
			lines = append(lines, fmt.Sprintf("slice %s of %d devices %s", o.Name, len(o.Spec.Devices), related))
		case *resourcev1.ResourceClaim:
			for _, user := range o.Status.ReservedFor {
				related = append(related, "reserved for "+names[user.UID])
			}
			allocation, err := json.Marshal(o.Status.Allocation)
			require.NoError(t, err)
			lines = append(lines, fmt.Sprintf("claim %s %s %s %s", o.Name, related, o.Finalizers, allocation))
		}
	}
	slices.Sort(lines)
	return lines
}

func TestALiveClusterIsReplayedToTheSameAllocations(t *testing.T) {
	require.Contains(t, read(t, "../../docs/import.md"), "\n"+dumpLine+"\n")
	s, dir := up(t, "testdata/import/fleet.yaml"), t.TempDir()
	s.Run(t, "apply", "-f", "testdata/import/running.yaml")
	for _, controller := range []string{"deployment/web", "daemonset/agent", "statefulset/share"} {
		s.Run(t, "rollout", "status", "--namespace=ml", "--timeout=2m", controller)
	}
	s.waitFor(t, "condition=Ready", "--namespace=ml", "pods", "--all")
	s.Run(t, "apply", "-f", "testdata/import/later.yaml")
	s.waitFor(t, "jsonpath={.status.resourceClaimStatuses[0].name}=gpu", "--namespace=ml", "pod/late")

	shell := s.Command(t)
	// The line's kubectl is the harness's, with the flag that ties it to this cluster.
	wrapper := fmt.Sprintf("#!/bin/sh\nexec %s %s \"$@\"\n", shellWord(shell.Path), shellWord("--kubeconfig="+s.kubeconfig))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kubectl"), []byte(wrapper), 0o700))
	shell.Path, shell.Args, shell.Dir = "/bin/sh", []string{"sh", "-c", dumpLine}, dir
	shell.Env = append(shell.Env, "PATH="+dir+":"+os.Getenv("PATH"))
	said, err := shell.CombinedOutput()
	require.NoError(t, err, "%s", said)
	original := s.stop(exitPassed)

	dump, out := filepath.Join(dir, "dump.json"), filepath.Join(dir, "imported")
	require.Contains(t, read(t, dump), "HUSH")
	assert.Contains(t, start(t, "import", dump, "--out", out).exits(exitPassed).stdout.String(), "10  Pod (9 running, 1 pending)")
	for _, name := range filesIn(t, filepath.Join(out, "cluster")) {
		assert.NotContains(t, read(t, out, "cluster", name), "HUSH")
	}
	for _, clock := range []string{"virtual", "real"} {
		t.Run("on the "+clock+" clock", func(t *testing.T) {
			final := filepath.Join(t.TempDir(), "final.json")
			r := start(t, "run", filepath.Join(out, "scenario.yaml"), "--json", "--dump", final, "--set", "clock="+clock,
				"--set", "workloads=[{name: new, count: 1}]").exits(exitPassed).result()
			assert.Equal(t, holdings(t, dump), holdings(t, final))
			assert.Equal(t, result.Pods{Submitted: 11, Running: 9, Pending: 1, Rejected: 1}, r.Pods, "the policy judges the new pod alone")
			assert.Equal(t, original.GPU.AllocatedPercent, r.GPU.AllocatedPercent)
			assert.Equal(t, 3, r.Workloads["Deployment/ml/web"].Pods.Running)
			require.Len(t, r.Pending, 1)
			assert.Equal(t, "deviceTaint", r.Pending[0].Cause)
			assert.Nil(t, r.Wait.P50Seconds, "pods that were running already have no wait to measure")
		})
	}
}

// importedWith imports a dump and adds to its scenario.
func importedWith(t *testing.T, dump, more string) string {
	t.Helper()
	out := t.TempDir()
	start(t, "import", dump, "--out", out).exits(exitPassed)
	path := filepath.Join(out, "scenario.yaml")
	require.NoError(t, os.WriteFile(path, []byte(read(t, path)+more), 0o600))
	return path
}

func TestAnImportedClusterCanBeBuiltOn(t *testing.T) {
	const dump = "testdata/import/partial.yaml"
	t.Run("a card is tainted, a node drained and another failed", func(t *testing.T) {
		r := start(t, "run", "--json", importedWith(t, dump, `
events:
- {at: 0s, expect: [pods.running == 4, pods.submitted == 4, fleet.gpus == 6]}
- {at: 1m, taintDevices: {node: west, gpu: 0, key: example.com/xid, effect: NoExecute}}
- {at: 1m, expect: [pods.evicted == 1, pods.running == 4]} # on east's free card
- {at: 2m, drainNodes: {names: [west]}}
- {at: 2m, expect: [pods.evicted == 2, pods.running == 3, pods.pending == 1]}
- {at: 3m, recoverNodes: {names: [west]}}
- {at: 3m, expect: [pods.running == 4]}
- {at: 4m, failNodes: {names: [west]}}
`)).exits(exitPassed).result()
		assert.Equal(t, result.Pods{Submitted: 3, Running: 2, Evicted: 1}, r.Workloads["ReplicaSet/ml/web"].Pods)
		assert.Equal(t, result.Pods{Submitted: 2, Evicted: 2}, r.Workloads["StatefulSet/ml/db"].Pods, "its pod never leaves the failed node, so it has no successor")
		assert.Equal(t, 1, r.Workloads["DaemonSet/ml/agent"].Pods.Submitted)
	})
	t.Run("a plan counts the free card", func(t *testing.T) {
		var plan struct {
			Best struct{ Counts map[string]int }
		}
		require.NoError(t, json.Unmarshal(start(t, "plan", "--json", importedWith(t, dump, `
workloads: [{name: extra, count: 3, gpu: {count: 1}}]
fleet: [{name: added, count: 0, gpu: {model: L4, count: 1}}]
plan: {vary: {added: {min: 0, max: 4}}}
expect: [pods.pending == 0]
`)).exits(exitPassed).stdout.Bytes(), &plan))
		assert.Equal(t, map[string]int{"added": 2}, plan.Best.Counts)
	})
	t.Run("the audit sees a card that the dump gives out twice", func(t *testing.T) {
		twice := write(t, "twice.yaml", strings.Replace(read(t, dump), "pool: west, device: gpu-1", "pool: west, device: gpu-0", 1))
		r := start(t, "run", "--json", importedWith(t, twice, "")).exits(exitFailed).result()
		assert.Contains(t, findingsOf(r), "doubleAllocation")
	})
}
