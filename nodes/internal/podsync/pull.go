package podsync

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"

	"github.com/fleetsim/fleetsim/nodes/host"
)

// The kubelet's defaults (pkg/kubelet/kubelet.go and apis/config/v1beta1/defaults.go).
const (
	firstPullBackOff   = 10 * time.Second
	longestPullBackOff = 300 * time.Second
	registryPullQPS    = 5
	registryBurst      = 10
)

// puller is a node's one queue for the images of volumes and containers (pkg/kubelet/images/puller.go).
type puller struct {
	queue []*pull
	// busy counts the pulls that have left the queue and wait for a download.
	busy      int
	draining  bool
	downloads map[string]*download
	attempts  map[string]int
	limiter   *rate.Limiter
}

// pull is one pod's request for one image.
type pull struct {
	resident      *resident
	written, name string
	queued, began time.Time
	then          func(*obstacle)
}

// backOff is kept for each pod and image.
type backOff struct {
	delay   time.Duration
	until   time.Time
	cause   string
	hopeful bool
}

// listed gives the registry's name for an image, or "" for one that costs nothing.
func (e *Engine) listed(written string) string {
	images := e.config.Registry.Images
	if _, ok := images[written]; ok {
		return written
	}
	if len(images) == 0 {
		return ""
	}
	name, err := host.ImageName(written)
	if _, ok := images[name]; err != nil || !ok {
		return ""
	}
	return name
}

func (e *Engine) usesListedImage(pod *corev1.Pod) bool {
	inContainer := func(c corev1.Container) bool { return e.listed(c.Image) != "" }
	inVolume := func(v corev1.Volume) bool { return v.Image != nil && e.listed(v.Image.Reference) != "" }
	return len(e.config.Registry.Images) > 0 && (slices.ContainsFunc(pod.Spec.Containers, inContainer) ||
		slices.ContainsFunc(pod.Spec.InitContainers, inContainer) || slices.ContainsFunc(pod.Spec.Volumes, inVolume))
}

// ensureImage follows EnsureImageExists (pkg/kubelet/images/image_manager.go). It calls then, now or
// later, unless the pod has gone by that time.
func (e *Engine) ensureImage(r *resident, written string, policy corev1.PullPolicy, then func(*obstacle)) {
	name := e.listed(written)
	if name == "" {
		then(nil)
		return
	}
	s, present := &r.startup, r.machine.disk.images[name] != nil
	s.ensured.Insert(name)
	warmth := host.Cold
	if present {
		warmth = cmp.Or(s.warmth, host.Warm)
	}
	if warmth != s.warmth {
		s.warmth = warmth
		e.report(r, host.Report{Needs: warmth})
	}
	switch b := s.backOffs[name]; {
	case present && policy != corev1.PullAlways:
		e.event(r, corev1.EventTypeNormal, "Pulled", "Container image %q already present on machine and can be accessed by the pod", written)
		then(nil)
	case policy == corev1.PullNever:
		problem := &obstacle{Reason: "ErrImageNeverPull", Message: fmt.Sprintf("Container image %q is not present with pull policy of Never", written)}
		e.event(r, corev1.EventTypeWarning, problem.Reason, "%s", problem.Message)
		then(problem)
	case b != nil && e.now.Before(b.until):
		if s.retryAt.IsZero() || b.until.Before(s.retryAt) {
			s.retryAt = b.until
		}
		s.hopeful = s.hopeful || b.hopeful
		e.event(r, corev1.EventTypeNormal, "BackOff", "Back-off pulling image %q", written)
		then(&obstacle{Reason: "ImagePullBackOff", Message: fmt.Sprintf("Back-off pulling image %q: ErrImagePull: %s", written, b.cause)})
	default:
		e.event(r, corev1.EventTypeNormal, "Pulling", "Pulling image %q", written)
		q := &r.machine.puller
		q.queue = append(q.queue, &pull{resident: r, written: written, name: name, queued: e.now, then: then})
		e.drain(r.machine)
	}
}

func (e *Engine) drain(m *machine) {
	q := &m.puller
	if q.draining {
		return
	}
	q.draining = true
	for len(q.queue) > 0 && q.busy < m.settings.ParallelPulls {
		p := q.queue[0]
		if q.queue = q.queue[1:]; !p.resident.gone {
			e.beginPull(m, p)
		}
	}
	q.draining = false
}

func (e *Engine) beginPull(m *machine, p *pull) {
	q, image := &m.puller, e.config.Registry.Images[p.name]
	if q.limiter == nil {
		q.limiter, q.attempts, q.downloads = rate.NewLimiter(registryPullQPS, registryBurst), map[string]int{}, map[string]*download{}
	}
	p.began = e.now
	q.attempts[p.name]++
	prefix := fmt.Sprintf("failed to pull and unpack image %q: ", p.name)
	switch d := q.downloads[p.name]; {
	case image.Missing:
		e.failPull(p, prefix+"failed to resolve reference: not found", false)
	case q.attempts[p.name] <= image.Failures:
		e.failPull(p, prefix+"unexpected status from the registry: 503 Service Unavailable", true)
	case m.disk.images[p.name] != nil:
		e.finishPull(p)
	// Only pulls that take time count against the rate: in a real queue the others are spread out by their round trips.
	case !q.limiter.AllowN(e.now, 1):
		e.failPull(p, "pull QPS exceeded", true)
	case d != nil: // The runtime fetches a layer once, however many pulls want it.
		q.busy, d.pulls = q.busy+1, append(d.pulls, p)
	case m.disk.used+image.Bytes > m.settings.DiskBytes:
		e.failPull(p, prefix+"no space left on device", e.makeRoom(m, image.Bytes))
	default:
		m.disk.used += image.Bytes
		q.busy, q.downloads[p.name] = q.busy+1, e.download(m, p, image.Bytes)
		e.planCollection(m)
	}
}

func (e *Engine) downloaded(d *download) {
	m, first := d.machine, d.pulls[0]
	delete(m.puller.downloads, first.name)
	stored := e.store(m, first.name)
	e.report(first.resident, host.Report{Pulled: &stored})
	// Those already in the queue go ahead of these pods' next images.
	m.puller.busy -= len(d.pulls)
	m.puller.draining = true
	for _, p := range d.pulls {
		e.finishPull(p)
	}
	m.puller.draining = false
	e.drain(m)
	e.reconsider(m)
}

func (e *Engine) finishPull(p *pull) {
	if p.resident.gone {
		return
	}
	e.event(p.resident, corev1.EventTypeNormal, "Pulled", "Successfully pulled image %q in %v (%v including waiting). Image size: %v bytes.", p.written,
		e.now.Sub(p.began).Truncate(time.Millisecond), e.now.Sub(p.queued).Truncate(time.Millisecond), e.config.Registry.Images[p.name].Bytes)
	p.then(nil)
}

func (e *Engine) failPull(p *pull, cause string, hopeful bool) {
	r, s := p.resident, &p.resident.startup
	delay := firstPullBackOff
	earlier := s.backOffs[p.name]
	if earlier != nil {
		delay = min(2*earlier.delay, longestPullBackOff)
	}
	s.backOffs[p.name] = &backOff{delay: delay, until: e.now.Add(delay), cause: cause, hopeful: hopeful}
	// Even a hopeless pod is followed as far as its first back-off.
	s.pullFailed, s.hopeful = true, s.hopeful || hopeful || earlier == nil
	e.report(r, host.Report{FailedPull: p.name})
	e.event(r, corev1.EventTypeWarning, "Failed", "Failed to pull image %q: %s", p.written, cause)
	p.then(&obstacle{Reason: "ErrImagePull", Message: cause})
}
