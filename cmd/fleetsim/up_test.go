package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fleetsim/fleetsim/cmd/fleetsim/internal/kubectltest"
	"github.com/fleetsim/fleetsim/sim/result"
)

// served is a running `fleetsim up --json`, and a kubectl for it.
type served struct {
	*invocation
	kubectltest.Kubectl
	kubeconfig string
}

// up returns once the cluster is ready. It ends with the test, unless stop is called first.
func up(t *testing.T, args ...string) *served {
	t.Helper()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	kubectl := kubectltest.New(t, kubeconfig)
	s := &served{start(t, append([]string{"up", "--json", "--kubeconfig", kubeconfig}, args...)...), kubectl, kubeconfig}
	s.await("The cluster is ready")
	return s
}

func (s *served) stop(want exitStatus) *result.Result {
	s.t.Helper()
	require.NoError(s.t, s.cmd.Process.Signal(os.Interrupt))
	return s.exits(want).result()
}

func (s *served) clusterStatus(t *testing.T) (status result.Status) {
	t.Helper()
	require.NoError(t, json.Unmarshal(start(t, "status", "--json", "--kubeconfig", s.kubeconfig).exits(exitPassed).stdout.Bytes(), &status))
	return status
}

// waitFor is `kubectl wait`, with patience for a busy machine.
func (s *served) waitFor(t *testing.T, condition string, what ...string) {
	t.Helper()
	s.Run(t, append([]string{"wait", "--timeout=2m", "--for=" + condition}, what...)...)
}

func findingsOf(r *result.Result) (kinds []string) {
	for _, finding := range r.Findings {
		kinds = append(kinds, finding.Kind)
	}
	return kinds
}

func TestKubectlWorksAgainstUp(t *testing.T) {
	out := t.TempDir()
	s := up(t, "testdata/up/scenario.yaml", "--out", out)
	config, err := clientcmd.BuildConfigFromFlags("", s.kubeconfig)
	require.NoError(t, err)

	t.Run("the kubeconfig is private, and a request without it is refused", func(t *testing.T) {
		info, err := os.Stat(s.kubeconfig)
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode())
		assert.Contains(t, config.Host, "https://127.0.0.1:")
		anonymous := kubernetes.NewForConfigOrDie(rest.AnonymousClientConfig(config))
		_, err = anonymous.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})
		assert.True(t, apierrors.IsUnauthorized(err), err)
		_, err = anonymous.RESTClient().Get().AbsPath("/fleetsim/status").DoRaw(t.Context())
		assert.True(t, apierrors.IsUnauthorized(err), err)
	})

	t.Run("a second cluster cannot take the kubeconfig", func(t *testing.T) {
		assert.Contains(t, start(t, "up", "--kubeconfig", s.kubeconfig).exits(exitBadInput).stderr.String(), "still up")
	})

	t.Run("version, get and explain", func(t *testing.T) {
		assert.Regexp(t, `"gitVersion": "v1\.36\.\d+"`, s.Run(t, "get", "--raw", "/version"))
		assert.Contains(t, s.Run(t, "version"), "Server Version: v1.36.")
		assert.Regexp(t, `h100-1 +Ready`, s.Run(t, "get", "nodes"))
		assert.Contains(t, s.Run(t, "explain", "resourceclaim.spec.devices.requests"), "firstAvailable")
		s.waitFor(t, "create", "--namespace=kube-node-lease", "lease/h100-0")
	})

	t.Run("a Deployment rolls out, scales, is drained and is deleted", func(t *testing.T) {
		watch := s.Command(t, "get", "pods", "--watch", "--selector=app=web")
		lines, err := watch.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, watch.Start())
		s.Run(t, "apply", "-f", "testdata/up/web.yaml")
		for seen := bufio.NewScanner(lines); !strings.Contains(seen.Text(), "Running"); {
			require.True(t, seen.Scan(), "the watch ended")
		}
		require.NoError(t, watch.Process.Kill())
		_ = watch.Wait()

		s.Run(t, "scale", "deployment/web", "--replicas=4")
		assert.Contains(t, s.Run(t, "rollout", "status", "deployment/web", "--timeout=2m"), "successfully rolled out")
		s.waitFor(t, "create", "endpoints/web")
		assert.Contains(t, s.Run(t, "describe", "deployment/web"), "Scaled up replica set")
		assert.Contains(t, s.Run(t, "describe", "pods", "--selector=app=web", "--show-events"), "Successfully assigned")

		node := s.Run(t, "get", "pods", "--selector=app=web", "-o=jsonpath={.items[0].spec.nodeName}")
		assert.Contains(t, s.Run(t, "drain", node, "--pod-selector=app=web", "--timeout=2m"), "evicted")
		s.Run(t, "rollout", "status", "deployment/web", "--timeout=2m")
		assert.NotContains(t, s.Run(t, "get", "pods", "--selector=app=web", "-o=wide"), node)
		s.Run(t, "uncordon", node)

		s.Run(t, "delete", "deployment/web", "--cascade=foreground", "--timeout=2m")
		assert.Empty(t, s.Run(t, "get", "pods", "--selector=app=web", "-o=name"))
	})

	t.Run("server-side apply conflicts with the manager that created a field", func(t *testing.T) {
		s.Run(t, "create", "configmap", "settings", "--from-literal=mode=old")
		const changed = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {mode: new}}"
		_, err := s.Try(t, "---\n"+changed, "apply", "--server-side", "-f", "-")
		assert.ErrorContains(t, err, `conflict with "kubectl-create"`)
		s.Apply(t, "---\n"+changed, "--server-side", "--force-conflicts")
	})

	t.Run("an operator's kind is served, explained, aggregated, counted and collected", func(t *testing.T) {
		s.Run(t, "apply", "-f", "testdata/up/operator.yaml")
		s.waitFor(t, "condition=Established", "crd/widgets.example.com")
		s.Apply(t, "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w, namespace: shop}\nspec: {size: 3}\n")
		assert.Contains(t, s.Run(t, "explain", "widget.spec.size"), "How large it is")
		s.waitFor(t, `jsonpath={.rules[?(@.resources[0]=="widgets")].verbs[0]}=get`, "clusterrole/view")
		s.waitFor(t, "create", "--namespace=shop", "configmap/kube-root-ca.crt")
		s.Run(t, "create", "quota", "widgets", "--namespace=shop", "--hard=count/widgets.example.com=5")
		// As on any cluster, a quota that came before the controller knew the kind is counted when it next changes.
		for limit := 6; s.Run(t, "get", "quota/widgets", "--namespace=shop", `-o=jsonpath={.status.used.count/widgets\.example\.com}`) != "1"; limit++ {
			require.Less(t, limit, 500, "the quota never counted the widget")
			s.Run(t, "patch", "quota/widgets", "--namespace=shop", fmt.Sprintf(`--patch={"spec": {"hard": {"count/widgets.example.com": %d}}}`, limit))
		}
		uid := s.Run(t, "get", "widget/w", "--namespace=shop", "-o=jsonpath={.metadata.uid}")
		s.Apply(t, "apiVersion: v1\nkind: Secret\nmetadata: {name: owned, namespace: shop, ownerReferences: [{apiVersion: example.com/v1, kind: Widget, name: w, uid: "+uid+"}]}\n")
		s.Run(t, "delete", "widget/w", "--namespace=shop")
		s.waitFor(t, "delete", "--namespace=shop", "secret/owned")
		s.Run(t, "delete", "namespace/shop", "--timeout=2m")
	})

	t.Run("a pod for another scheduler waits until that one binds it", func(t *testing.T) {
		s.Apply(t, "apiVersion: v1\nkind: Pod\nmetadata: {name: guest}\nspec: {schedulerName: other, containers: [{name: main, image: guest}]}\n")
		assert.Contains(t, start(t, "status", "--kubeconfig", s.kubeconfig).exits(exitPassed).stdout.String(), "Pod/default/guest")
		_, err := s.Try(t, "apiVersion: v1\nkind: Binding\nmetadata: {name: guest}\ntarget: {kind: Node, name: h100-1}\n", "create", "-f", "-")
		require.NoError(t, err)
		s.waitFor(t, "condition=Ready", "pod/guest")
	})

	t.Run("status shows slices in use, taints and causes", func(t *testing.T) {
		status := s.clusterStatus(t)
		mig := status.Nodes[0]
		assert.Equal(t, "a100-0", mig.Name)
		assert.Equal(t, 2, mig.Cards)
		// The untainted card holds two instances of 3 of its 7 compute slices.
		assert.InDelta(t, 6.0/7, mig.CardsInUse, 1e-9)
		require.Len(t, mig.InUse, 2)
		assert.Equal(t, "3g.20gb", mig.InUse[0].Profile)
		assert.Equal(t, []result.DeviceTaint{{Taint: "example.com/xid:NoSchedule", Cards: []string{"gpu-1"}}}, mig.DeviceTaints)
		require.Len(t, status.Causes, 1)
		assert.Equal(t, "deviceTaint", status.Causes[0].Cause)
		assert.Equal(t, [2]int{3, 1}, [2]int{status.Running, status.Pending})
		text := start(t, "status", "--kubeconfig", s.kubeconfig).exits(exitPassed).stdout.String()
		assert.Regexp(t, `(?s)2 x 3g\.20gb.*example\.com/xid:NoSchedule.*deviceTaint`, text)
	})

	t.Run("a policy that obstructs the kubelet does not end the cluster", func(t *testing.T) {
		s.Run(t, "apply", "-f", "testdata/up/obstruction.yaml")
		s.Run(t, "get", "--raw", "/fleetsim/settled")
		s.Run(t, "run", "frozen", "--image=frozen")
		s.waitFor(t, "condition=PodScheduled", "pod/frozen")
		s.Run(t, "get", "--raw", "/fleetsim/settled")
	})

	r := s.stop(exitPassed)
	assert.False(t, r.Partial)
	assert.Equal(t, 1, r.Workloads["Pod/default/guest"].Wait.Count)
	assert.Positive(t, r.Workloads["Deployment/default/web"].Pods.Evicted)
	assert.Subset(t, findingsOf(r), []string{"skippedObject", "unhonouredSetting", "componentError"})
	for _, shortcut := range []string{"noEvents", "noIdleLeases", "noManagedFields"} {
		assert.NotContains(t, r.Environment.Shortcuts, shortcut)
	}
	assert.NoFileExists(t, s.kubeconfig)
	log, err := os.ReadFile(filepath.Join(out, "events.jsonl"))
	require.NoError(t, err)
	assert.NotContains(t, string(log), config.BearerToken)
}

func TestUpAndStatusRefuseBadInput(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("KUBECONFIG", "")
	mine := filepath.Join(home, "mine")
	require.NoError(t, os.WriteFile(mine, []byte("precious"), 0o600))
	for name, test := range map[string]struct {
		args []string
		want string
	}{
		"up needs a file":                     {[]string{"up"}, "needs --kubeconfig"},
		"up keeps a file that is not its own": {[]string{"up", "--kubeconfig", mine}, "did not write it"},
		"up keeps out of the default file":    {[]string{"up", "--kubeconfig", filepath.Join(home, ".kube", "config")}, "default kubeconfig"},
		"status needs a file":                 {[]string{"status"}, "needs --kubeconfig"},
		"status needs a kubeconfig":           {[]string{"status", "--kubeconfig", mine}, "cannot be used as a kubeconfig"},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Contains(t, start(t, test.args...).exits(exitBadInput).stderr.String(), test.want)
		})
	}
	kept, err := os.ReadFile(mine)
	require.NoError(t, err)
	assert.Equal(t, "precious", string(kept))
	assert.NoDirExists(t, filepath.Join(home, ".kube"))
}
