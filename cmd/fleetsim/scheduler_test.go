package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
)

const schedulerFixtures = "../../fixtures/scheduler/"

// deployedConfig is the packed example, with the credentials that the example RBAC gives.
func deployedConfig(t *testing.T, s *served) string {
	t.Helper()
	s.Run(t, "apply", "-f", schedulerFixtures+"rbac.yaml")
	s.Run(t, "apply", "--dry-run=server", "-f", schedulerFixtures+"deployment.yaml")
	access, err := clientcmd.LoadFromFile(s.kubeconfig)
	require.NoError(t, err)
	access.AuthInfos["fleetsim"].Token = strings.TrimSpace(s.Run(t, "create", "token", "fleetsim-scheduler", "--namespace=kube-system"))
	kubeconfig, file := filepath.Join(t.TempDir(), "kubeconfig"), filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, clientcmd.WriteToFile(*access, kubeconfig))
	example, err := os.ReadFile(schedulerFixtures + "packed.yaml")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(file, fmt.Appendf(example, "clientConnection: {kubeconfig: %q}\n", kubeconfig), 0o600))
	return file
}

func TestSchedulerPacksAndRebuildsItsIndexOnRestart(t *testing.T) {
	s := up(t, "testdata/up/outside-scheduler.yaml")
	config := deployedConfig(t, s)
	// runUntil has a new scheduler process place the replicas, and stops it.
	runUntil := func(replicas, ready int) {
		scheduler := start(t, "scheduler", "--config", config, "--secure-port=0")
		drained := make(chan struct{})
		go func() {
			scheduler.wait()
			close(drained)
		}()
		s.Run(t, "scale", "deployment/slices", fmt.Sprint("--replicas=", replicas))
		s.waitFor(t, fmt.Sprint("jsonpath={.status.readyReplicas}=", ready), "deployment/slices")
		if replicas > ready {
			s.waitFor(t, "condition=PodScheduled=False", "pods", "--field-selector=status.phase=Pending")
		}
		require.NoError(t, scheduler.cmd.Process.Signal(syscall.SIGTERM))
		<-drained
		require.Equal(t, exitPassed, scheduler.status, scheduler.stderr.String())
		assert.NotContains(t, scheduler.stderr.String(), "forbidden")
	}
	instances := func() (perNode []int) {
		for _, node := range s.clusterStatus(t).Nodes {
			perNode = append(perNode, len(node.InUse))
		}
		return perNode
	}

	// Each node's one card holds seven. Upstream would spread them over both.
	runUntil(4, 4)
	assert.ElementsMatch(t, []int{4, 0}, instances())
	runUntil(7, 7)
	assert.ElementsMatch(t, []int{7, 0}, instances())
	runUntil(15, 14)

	r := s.stop(exitPassed)
	assert.Equal(t, [2]int{14, 1}, [2]int{r.Pods.Running, r.Pods.Pending})
	assert.Zero(t, r.Audit.Violations)
	assert.Equal(t, new(100.0), r.GPU.AllocatedPercent)
	assert.NotNil(t, r.Wait.P50Seconds)
}

func TestSchedulerRefusesBadInput(t *testing.T) {
	both := filepath.Join(t.TempDir(), "both.yaml")
	require.NoError(t, os.WriteFile(both, []byte("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"+
		"profiles:\n- plugins: {multiPoint: {enabled: [{name: DeviceSlices}]}}\n"), 0o600))
	assert.Contains(t, start(t, "scheduler", "--config", both).exits(exitBadInput).stderr.String(), "could allocate a device twice")
	assert.Contains(t, start(t, "scheduler", "--no-such-flag").exits(exitBadInput).stderr.String(), "unknown flag")
	assert.Contains(t, start(t, "scheduler", "--help").exits(exitPassed).stdout.String(), "--leader-elect")
}
