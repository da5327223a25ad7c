package stepping

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/kubernetes/pkg/scheduler"
)

// shape is what decides whether a pod or a gang fits. If one fails, so would any other with its key.
type shape struct {
	key string
	// related is set if other nodes' pods bear on where it may go.
	related bool
	// shares is set if it uses a claim or a volume that other pods can use too.
	shares bool
}

// shaper reads pods as the scheduler's plugins do.
type shaper struct {
	sched   *scheduler.Scheduler
	foreign bool
}

func newShaper(sched *scheduler.Scheduler) shaper { return shaper{sched, hasForeignFilter(sched)} }

// admits reports whether the pod may be tried: it has no gates, and its claims and its gang are there.
func (s shaper) admits(ctx context.Context, pod *corev1.Pod) bool {
	for _, plugin := range s.sched.Profiles[pod.Spec.SchedulerName].PreEnqueuePlugins() {
		if !plugin.PreEnqueue(ctx, pod).IsSuccess() {
			return false
		}
	}
	return pod.DeletionTimestamp == nil
}

func (s shaper) ofUnit(members []*entry) shape {
	first := members[0].pod
	if first.Spec.SchedulingGroup == nil {
		return s.ofPod(members[0])
	}
	whole := shape{key: s.groupKey(first, len(members))}
	var keys []string
	for _, member := range members {
		part := s.ofPod(member)
		keys = append(keys, part.key)
		whole.related = whole.related || part.related
		whole.shares = whole.shares || part.shares
	}
	// Whether unlike or related members all fit depends on the nodes that the first ones draw.
	if keys = slices.Compact(keys); len(keys) > 1 || whole.related {
		whole.key += string(first.UID)
	}
	whole.key += strings.Join(keys, "")
	return whole
}

func (s shaper) groupKey(pod *corev1.Pod, members int) string {
	name := *pod.Spec.SchedulingGroup.PodGroupName
	groups := s.sched.Profiles[pod.Spec.SchedulerName].SharedInformerFactory().Scheduling().V1alpha2().PodGroups()
	group, groupErr := groups.Lister().PodGroups(pod.Namespace).Get(name)
	state, stateErr := s.sched.Cache.PodGroupStates().Get(pod.Namespace, name)
	if groupErr != nil || stateErr != nil || group.Spec.SchedulingConstraints != nil || len(group.Spec.ResourceClaims) > 0 {
		return string(pod.UID)
	}
	needed := 1
	if gang := group.Spec.SchedulingPolicy.Gang; gang != nil {
		needed = int(gang.MinCount) - state.ScheduledPodsCount()
	}
	return fmt.Sprintf("%d of %d:", needed, members)
}

func (s shaper) ofPod(e *entry) shape {
	pod := e.pod
	spec := relevantSpec(&pod.Spec)
	affinity := pod.Spec.Affinity
	result := shape{
		related: s.foreign || len(spec.TopologySpreadConstraints) > 0 || affinity != nil && (affinity.PodAffinity != nil || affinity.PodAntiAffinity != nil),
		shares:  len(spec.Volumes) > 0,
	}
	alone := s.foreign || e.nominated != "" || e.failedBindings > 0 || pod.Status.ExtendedResourceClaimStatus != nil ||
		slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Ephemeral != nil })

	digest := sha256.New()
	write := func(data []byte, err error) {
		alone = alone || err != nil
		fmt.Fprintf(digest, "%d:%s", len(data), data)
	}
	write([]byte(pod.Namespace), nil)
	write(spec.Marshal())
	if result.related || e.labelsMatter {
		write(fmt.Appendf(nil, "%q", pod.Labels), nil)
	}
	dra := s.sched.Profiles[pod.Spec.SchedulerName].SharedDRAManager()
	for i := range pod.Spec.ResourceClaims {
		name, generated, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i])
		if name == nil || dra == nil {
			write(nil, err)
			continue
		}
		claim, err := dra.ResourceClaims().Get(pod.Namespace, *name)
		switch {
		case err != nil:
			write(nil, err)
		case generated && claim.Status.Allocation == nil && metav1.IsControlledBy(claim, pod):
			write(claim.Spec.Marshal())
		default:
			result.shares = true
			write([]byte(claim.UID), nil)
		}
	}
	if alone {
		write([]byte(pod.UID), nil)
	}
	result.key = string(digest.Sum(nil))
	return result
}

// relevantSpec clears what tells equal pods apart and no filter reads. All else stays, so a field
// that is not thought of here costs attempts, not truth.
func relevantSpec(original *corev1.PodSpec) *corev1.PodSpec {
	spec := *original
	spec.Hostname, spec.Subdomain, spec.SchedulingGroup, spec.ResourceClaims = "", "", nil, nil
	spec.Volumes = slices.DeleteFunc(slices.Clone(spec.Volumes), func(v corev1.Volume) bool {
		return v.Projected != nil || v.ConfigMap != nil || v.Secret != nil || v.DownwardAPI != nil || v.EmptyDir != nil || v.HostPath != nil || v.Image != nil
	})
	for _, containers := range []*[]corev1.Container{&spec.InitContainers, &spec.Containers} {
		*containers = slices.Clone(*containers)
		for i := range *containers {
			c := &(*containers)[i]
			c.Name, c.Image, c.Command, c.Args, c.Env, c.VolumeMounts = "", "", nil, nil, nil, nil
		}
	}
	return &spec
}

// claimsOf lists the claims that the pod is known to use.
func claimsOf(pod *corev1.Pod) []types.NamespacedName {
	var claims []types.NamespacedName
	for i := range pod.Spec.ResourceClaims {
		if name, _, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i]); err == nil && name != nil {
			claims = append(claims, types.NamespacedName{Namespace: pod.Namespace, Name: *name})
		}
	}
	return claims
}

func groupOf(pod *corev1.Pod) (group types.NamespacedName, member bool) {
	if pod.Spec.SchedulingGroup == nil {
		return group, false
	}
	return types.NamespacedName{Namespace: pod.Namespace, Name: *pod.Spec.SchedulingGroup.PodGroupName}, true
}

func (s shaper) hasDevices() bool {
	for _, profile := range s.sched.Profiles {
		if profile.SharedDRAManager() != nil {
			return true
		}
	}
	return false
}
