package podsync

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/kubelet/util/format"
	"k8s.io/kubernetes/pkg/securitycontext"
	"k8s.io/utils/ptr"

	"github.com/fleetsim/fleetsim/nodes/host"
)

func wantsUserNamespace(pod *corev1.Pod) bool { return !ptr.Deref(pod.Spec.HostUsers, true) }

// createSandbox gives a pod its user namespace, if it wants one (pkg/kubelet/userns/userns_manager.go).
func (e *Engine) createSandbox(r *resident) {
	if wantsUserNamespace(r.pod) {
		if problem := e.takeIDs(r); problem != "" {
			// The kubelet tries again for ever, to no effect.
			e.block(r, "FailedCreatePodSandBox", "Failed to create pod sandbox: "+problem)
			return
		}
		e.report(r, host.Report{IDs: r.ids})
	}
	r.startup.hasSandbox, r.startup.blocked = true, ""
	e.pass(r)
}

// takeIDs scans for a free block from a random one, as upstream's allocator does.
func (e *Engine) takeIDs(r *resident) (problem string) {
	m := r.machine
	if m.settings.NoUserNamespaces {
		return "can't set `spec.hostUsers: false`, runtime does not support user namespaces"
	}
	if m.random == nil {
		name := fnv.New64a()
		_, _ = name.Write([]byte(m.name)) // A hash's Write never fails.
		m.random = rand.New(rand.NewPCG(uint64(e.config.Seed), name.Sum64()))
	}
	size := m.settings.IDsPerPod
	blocks := host.IDBlocks(size)
	from := m.random.Int64N(blocks)
	for i := range blocks {
		ids := host.IDs{First: size * (1 + (from+i)%blocks), Count: size}
		if !slices.ContainsFunc(m.residents, func(other *resident) bool { return other.ids != nil && *other.ids == ids }) {
			r.ids = &ids
			return ""
		}
	}
	return "could not find an empty slot to allocate a user namespace"
}

// rootProblem follows verifyRunAsNonRoot (pkg/kubelet/kuberuntime/security_context_others.go), which a user namespace does not relax.
func (e *Engine) rootProblem(pod *corev1.Pod, c *corev1.Container) *obstacle {
	if c.SecurityContext == nil && (pod.Spec.SecurityContext == nil || pod.Spec.SecurityContext.RunAsNonRoot == nil) {
		return nil
	}
	var cause string
	switch wanted := securitycontext.DetermineEffectiveSecurityContext(pod, c); {
	case wanted == nil || !ptr.Deref(wanted.RunAsNonRoot, false):
		return nil
	case wanted.RunAsUser != nil && *wanted.RunAsUser == 0:
		cause = "container's runAsUser breaks non-root policy"
	case wanted.RunAsUser == nil && e.config.Registry.Images[e.listed(c.Image)].RunsAsRoot:
		cause = "container has runAsNonRoot and image will run as root"
	default:
		return nil
	}
	return &obstacle{Reason: "CreateContainerConfigError", Message: fmt.Sprintf("%s (pod: %q, container: %s)", cause, format.Pod(pod), c.Name)}
}

func (e *Engine) hasRootProblem(pod *corev1.Pod) bool {
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			if e.rootProblem(pod, &containers[i]) != nil {
				return true
			}
		}
	}
	return false
}
