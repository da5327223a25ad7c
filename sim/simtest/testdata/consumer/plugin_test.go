// Package consumer shows simtest as another module uses it.
package consumer

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/fleetsim/fleetsim/sim/simtest"
)

// teamPools keeps each pod to the nodes of its own team.
type teamPools struct{}

func (teamPools) Name() string { return "TeamPools" }

func (teamPools) Filter(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	if pod.Labels["team"] != node.Node().Labels["team"] {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) belong to another team")
	}
	return nil
}

func TestMain(m *testing.M) {
	simtest.Main(m, simtest.Plugin{Name: "TeamPools", New: func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) {
		return teamPools{}, nil
	}})
}

func TestTeamsKeepToTheirPools(t *testing.T) {
	for _, clock := range []string{"real", "virtual"} {
		t.Run(clock, func(t *testing.T) {
			r := simtest.Run(t, "teams.yaml", "clock="+clock)
			// Red has 8 cards for 10 pods, and blue 16 for 12.
			if red, blue := r.Workloads["red"].Pods.Running, r.Workloads["blue"].Pods.Running; red != 8 || blue != 12 {
				t.Errorf("red runs %d pods and blue %d", red, blue)
			}
		})
	}
}
