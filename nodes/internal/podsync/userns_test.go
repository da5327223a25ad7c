package podsync_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/nodes/internal/podsync"
)

func isolated(pod *corev1.Pod) { pod.Spec.HostUsers = new(false) }

func (r *rig) firstIDs() map[string]int64 {
	first := map[string]int64{}
	for _, report := range r.reports {
		if report.IDs != nil {
			first[report.Pod.Name] = report.IDs.First
		}
	}
	return first
}

// MakeUserNsManager in pkg/kubelet/userns: the pool starts at N and is 2^32 - 2N long.
func TestIDBlocksAreDistinctAlignedAndFreed(t *testing.T) {
	const size = 1 << 29 // six blocks
	r := newRig(t, podsync.Config{}, host.Settings{IDsPerPod: size})
	var got []int64
	for i := range 6 {
		name := fmt.Sprint(i)
		r.bind(newPod(name, "n", isolated))
		got = append(got, r.firstIDs()[name])
	}
	assert.ElementsMatch(t, []int64{size, 2 * size, 3 * size, 4 * size, 5 * size, 6 * size}, got)
	r.end("2")
	r.bind(newPod("next", "n", isolated))
	assert.Equal(t, got[2], r.firstIDs()["next"])
}

func TestTheSeedAloneDecidesTheBlocks(t *testing.T) {
	blocks := func(seed int64) map[string]int64 {
		r := newRig(t, podsync.Config{Seed: seed}, host.Settings{})
		r.bind(newPod("a", "n", isolated), newPod("b", "n", isolated), newPod("c", "m", isolated))
		require.Len(t, r.started, 3)
		return r.firstIDs()
	}
	first := blocks(1)
	assert.Equal(t, first, blocks(1))
	assert.NotEqual(t, first, blocks(2))
}

// GetOrCreateUserNamespaceMappings in pkg/kubelet/userns.
func TestWithoutSupportThePodNeverGetsASandbox(t *testing.T) {
	r := newRig(t, registry(0), host.Settings{NoUserNamespaces: true})
	r.bind(newPod("a", "n", isolated, volume(big)))
	r.finish()
	assert.Empty(t, r.started)
	assert.Zero(t, r.now)
	assert.False(t, r.view("a").Progress.HasSandbox)
	assert.Equal(t, []string{"FailedCreatePodSandBox"}, r.reasons())
}

func TestVerifyRunAsNonRootHoldsInAUserNamespace(t *testing.T) {
	for _, test := range []struct {
		name, image string
		user        *int64
		want        string
	}{
		{"a root image is refused", "example.com/root:1", nil, "image will run as root"},
		{"user 0 is refused", small, new(int64(0)), "breaks non-root policy"},
		{"another user overrides the image's", "example.com/root:1", new(int64(1000)), ""},
		{"an image with its own user starts", small, nil, ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			config := registry(0)
			config.Registry.Images["example.com/root:1"] = host.Image{Bytes: gi, RunsAsRoot: true}
			r := newRig(t, config, host.Settings{})
			r.bind(newPod("a", "n", isolated, image(test.image, ""), func(pod *corev1.Pod) {
				pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsNonRoot: new(true), RunAsUser: test.user}
			}))
			r.finish()
			if test.want == "" {
				assert.Contains(t, r.started, "a")
			} else {
				assert.Contains(t, r.view("a").Progress.Waiting["main"].Message, test.want)
			}
		})
	}
}
