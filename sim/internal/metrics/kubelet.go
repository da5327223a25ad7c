package metrics

import (
	"math/big"
	"time"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/result"
)

// kubeletLog is what the kubelets did.
type kubeletLog struct {
	selinux     result.SELinux
	relabelling time.Duration
	pulls       map[*Pod]*podPulls
	collected   int
	counts      result.Kubelet
	resizes     map[host.Resize]int
	isolated    []*Pod
}

// podPulls is one pod's dealings with listed images.
type podPulls struct {
	since            time.Duration
	warmth           host.Warmth
	finished, failed int
	bytes            int64
}

func (l *kubeletLog) add(at time.Duration, p *Pod, k *event.Kubelet) {
	switch {
	case k.Collected != nil:
		l.collected++
	case k.Resize != "":
		if l.resizes == nil {
			l.resizes = map[host.Resize]int{}
		}
		l.resizes[k.Resize]++
	case k.Labelled != nil && k.Labelled.ByMount:
		l.selinux.Mounted++
	case k.Labelled != nil:
		l.selinux.Relabelled, l.selinux.Files = l.selinux.Relabelled+1, l.selinux.Files+k.Labelled.Files
		l.relabelling += k.Labelled.Duration
	case k.Rejected != "":
		l.counts.Rejected++
	case k.FailedPrepare:
		l.counts.FailedPrepares++
	case p == nil:
	case k.IDs != nil:
		p.IDs, l.isolated = k.IDs, append(l.isolated, p)
	case k.Needs != "":
		l.pullsOf(p, at).warmth = k.Needs
	case k.Pulled != nil:
		pulls := l.pullsOf(p, at)
		pulls.finished, pulls.bytes = pulls.finished+1, pulls.bytes+k.Pulled.Bytes
	case k.FailedPull != "":
		l.pullsOf(p, at).failed++
	}
}

func (l *kubeletLog) pullsOf(p *Pod, at time.Duration) *podPulls {
	if l.pulls == nil {
		l.pulls = map[*Pod]*podPulls{}
	}
	if l.pulls[p] == nil {
		l.pulls[p] = &podPulls{since: at}
	}
	return l.pulls[p]
}

type pullTotals struct {
	result.Images
	cold, warm stage
	// idle is in parts of a card times nanoseconds.
	idle big.Int
}

func (t *pullTotals) add(p *Pod, pulls *podPulls, now time.Duration) {
	t.Pulls, t.FailedPulls, t.BytesPulled = t.Pulls+pulls.finished, t.FailedPulls+pulls.failed, t.BytesPulled+pulls.bytes
	if pulls.warmth == host.Cold {
		t.cold.add(p.Bound, p.Started)
	} else {
		t.warm.add(p.Bound, p.Started)
	}
	until := now
	if p.Started != Never {
		until = p.Started
	} else if p.Ended != Never {
		until = p.Ended
	}
	t.idle.Add(&t.idle, new(big.Int).Mul(big.NewInt(p.parts), big.NewInt(int64(max(0, until-pulls.since)))))
}

func (t *pullTotals) summary() result.Images {
	t.ColdStart, t.WarmStart = t.cold.ranking().delay(), t.warm.ranking().delay()
	t.IdleGPUHours = quotient(&t.idle, new(big.Int).Mul(big.NewInt(gpu.PartsPerCard), big.NewInt(int64(time.Hour))))
	return t.Images
}

// summarise needs r's start-up and workloads.
func (l *kubeletLog) summarise(r *result.Result, now time.Duration) {
	r.Kubelet, r.SELinux = l.counts, l.selinux
	r.SELinux.RelabelSeconds = l.relabelling.Seconds()
	r.Resizes = result.Resizes{Applied: l.resizes[host.Applied], Deferred: l.resizes[host.Deferred], Refused: l.resizes[host.Refused], Failed: l.resizes[host.Failed]}
	for _, p := range l.isolated {
		if p.Started != Never {
			r.UserNamespaces.Isolated++
		}
	}
	started := r.Startup.Count - r.Startup.Unfinished
	r.UserNamespaces.IsolatedPercent = percent(big.NewInt(int64(r.UserNamespaces.Isolated)), big.NewInt(int64(started)))

	var everyone pullTotals
	byWorkload := map[string]*pullTotals{}
	for p, pulls := range l.pulls {
		if byWorkload[p.Workload] == nil {
			byWorkload[p.Workload] = &pullTotals{}
		}
		byWorkload[p.Workload].add(p, pulls, now)
		everyone.add(p, pulls, now)
	}
	for name, totals := range byWorkload {
		workload := r.Workloads[name]
		workload.Images = totals.summary()
		r.Workloads[name] = workload
	}
	r.Images = everyone.summary()
	r.Images.Collected = l.collected
}
