package podsync

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/nodes/internal/podstatus"
)

// relistPeriod is how soon the kubelet looks at a pod again after a change (pkg/kubelet/kubelet.go).
const relistPeriod = time.Second

// startup is a pod's way through SyncPod (pkg/kubelet/kuberuntime/kuberuntime_manager.go).
type startup struct {
	failedPrepares int
	hasSandbox     bool
	// blocked is why it has none.
	blocked  string
	started  sets.Set[string]
	waiting  map[string]corev1.ContainerStateWaiting
	backOffs map[string]*backOff
	warmth   host.Warmth
	// unlabelled are the volumes that have yet to get its SELinux label.
	unlabelled map[string]host.Labelling
	// ensured are the listed images that it has asked for.
	ensured sets.Set[string]
	// images are those that its containers use or mount.
	images []string
	// next is the pod's next pass, while it is not in one.
	next *task
	// retryAt is when the first back-off met in this pass ends, and hopeful says that a retry may succeed.
	retryAt time.Time
	hopeful bool
	// pullFailed says that this pass saw a pull fail, which the next turns into a back-off.
	pullFailed bool
	// parked says that no retry can help until the node's disk changes.
	parked bool
}

// obstacle is why a container cannot start.
type obstacle = corev1.ContainerStateWaiting

func (e *Engine) begin(r *resident) {
	r.startup = startup{started: sets.New[string](), ensured: sets.New[string](), waiting: map[string]obstacle{}, backOffs: map[string]*backOff{}}
	e.mount(r)
}

// block keeps a pod from its sandbox.
func (e *Engine) block(r *resident, reason, message string) {
	r.startup.blocked = message
	e.event(r, corev1.EventTypeWarning, reason, "%s", message)
	e.showProgress(r)
}

// pass goes once over what the pod still lacks: each image volume, then each container.
func (e *Engine) pass(r *resident) {
	s := &r.startup
	s.next, s.retryAt, s.hopeful, s.pullFailed = nil, time.Time{}, false, false
	e.showProgress(r)
	e.ensureVolumes(r, r.pod.Spec.Volumes, map[string]*obstacle{})
}

func (e *Engine) ensureVolumes(r *resident, volumes []corev1.Volume, failed map[string]*obstacle) {
	i := slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Image != nil })
	if i < 0 {
		e.startContainers(r, 0, failed)
		return
	}
	e.ensureImage(r, volumes[i].Image.Reference, volumes[i].Image.PullPolicy, func(problem *obstacle) {
		failed[volumes[i].Name] = problem
		e.ensureVolumes(r, volumes[i+1:], failed)
	})
}

// startContainers counts init containers first. One of those that cannot start holds up all the rest.
func (e *Engine) startContainers(r *resident, i int, failedVolumes map[string]*obstacle) {
	s, spec := &r.startup, &r.pod.Spec
	var c *corev1.Container
	isInit := i < len(spec.InitContainers)
	switch {
	case isInit:
		c = &spec.InitContainers[i]
	case i < len(spec.InitContainers)+len(spec.Containers):
		c = &spec.Containers[i-len(spec.InitContainers)]
	default:
		e.endPass(r)
		return
	}
	if s.started.Has(c.Name) {
		e.startContainers(r, i+1, failedVolumes)
		return
	}
	next := func() {
		e.showProgress(r)
		e.startContainers(r, i+1, failedVolumes)
	}
	then := func(problem *obstacle) {
		if problem == nil {
			e.relabel(r, c.VolumeMounts, func() {
				e.startContainer(r, c)
				next()
			})
		} else if s.waiting[c.Name] = *problem; isInit {
			e.endPass(r)
		} else {
			next()
		}
	}
	for _, mount := range slices.Backward(c.VolumeMounts) {
		if problem := failedVolumes[mount.Name]; problem != nil {
			e.event(r, corev1.EventTypeWarning, "Failed", "Error: %s", problem.Reason)
			then(problem)
			return
		}
	}
	e.ensureImage(r, c.Image, c.ImagePullPolicy, func(problem *obstacle) {
		if problem != nil {
			e.event(r, corev1.EventTypeWarning, "Failed", "Error: %s", problem.Reason)
		} else if problem = e.rootProblem(r.pod, c); problem != nil {
			e.event(r, corev1.EventTypeWarning, "Failed", "Error: %s", problem.Message)
		}
		then(problem)
	})
}

func (e *Engine) startContainer(r *resident, c *corev1.Container) {
	r.startup.started.Insert(c.Name)
	delete(r.startup.waiting, c.Name)
	e.useImage(r, c.Image)
	for _, volume := range r.pod.Spec.Volumes {
		if volume.Image != nil && slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name }) {
			e.useImage(r, volume.Image.Reference)
		}
	}
	if r.startup.warmth != "" {
		e.event(r, corev1.EventTypeNormal, "Created", "Container created")
		e.event(r, corev1.EventTypeNormal, "Started", "Container started")
	}
}

func (e *Engine) endPass(r *resident) {
	s := &r.startup
	if len(s.waiting) == 0 {
		r.view.Progress = nil
		e.config.PodChanged(r.pod)
		return
	}
	e.showProgress(r)
	switch again := func() { e.pass(r) }; {
	case s.pullFailed:
		s.next = e.agenda.add(e.now.Add(relistPeriod), s.hopeful, again)
	case !s.retryAt.IsZero():
		s.next = e.agenda.add(later(s.retryAt, e.now), s.hopeful, again)
	default:
		s.parked = true
	}
}

// reconsider gives hope to the pods that are stuck on a node whose disk has changed.
func (e *Engine) reconsider(m *machine) {
	for _, r := range m.residents {
		if s := &r.startup; s.parked {
			s.parked, s.next = false, e.agenda.add(e.now, true, func() { e.pass(r) })
		}
		for name, b := range r.startup.backOffs {
			b.hopeful = !e.config.Registry.Images[name].Missing
		}
		e.agenda.await(r.startup.next)
	}
}

func (e *Engine) showProgress(r *resident) {
	s := &r.startup
	r.view.Progress = &podstatus.Progress{HasSandbox: s.hasSandbox, Blocked: s.blocked, Started: s.started.Clone(), Waiting: maps.Clone(s.waiting)}
	e.config.PodChanged(r.pod)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
