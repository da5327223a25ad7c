// Package metrics folds an event log into a Result. It is pure: the same log gives the same result.
package metrics

import (
	"maps"
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/result"
)

// Config is what a result says that the log does not.
type Config struct {
	Scenario    string
	Description string
	Seed        int64
	Virtual     bool
	// External marks another control plane, of which only the API can be seen.
	External bool
	// EnforceAudit makes a violation fail the run.
	EnforceAudit bool
	Environment  result.Environment
	// Workloads are listed in the result even if they submit no pod.
	Workloads []string
	// Notes are findings known before the run.
	Notes []result.Finding
}

// Fold takes records one at a time, and can give the result so far at any point.
type Fold struct {
	config Config
	// now never runs backwards, though the real clock's records can.
	now      time.Duration
	started  *event.Started
	finished *event.Finished
	backlog  *event.Backlog
	// judged is set by a checkpoint, whose backlog is stale from the next record on.
	judged bool

	pods      podTable
	fleet     fleet
	claims    map[string][]event.Device
	billing   billing
	allocated rate
	admission admissionLog
	requests  []time.Duration
	faults    faultLog
	kubelets  kubeletLog
	upgrade   upgradeLog
	findings  findingLog
	series    series
}

// New returns the fold of an empty log.
func New(config Config) *Fold {
	f := &Fold{
		config:    config,
		pods:      newPodTable(),
		fleet:     newFleet(),
		claims:    map[string][]event.Device{},
		admission: newAdmissionLog(!config.Virtual),
		faults:    newFaultLog(),
		upgrade:   newUpgradeLog(),
		findings:  newFindingLog(),
		series:    series{step: time.Millisecond},
	}
	f.billing = newBilling(&f.fleet)
	for _, note := range config.Notes {
		f.findings.add(event.Finding{Kind: note.Kind, Message: note.Message})
	}
	return f
}

// Add takes the next record.
func (f *Fold) Add(r event.Record) {
	if f.finished != nil {
		return
	}
	if f.judged && r.Checkpoint == nil {
		f.backlog, f.judged = nil, false
	}
	f.advance(r.At)
	f.billing.add(f.now, r)
	switch {
	case r.Started != nil:
		f.started = r.Started
	case r.Finished != nil:
		f.finished = r.Finished
	case r.Node != nil:
		f.fleet.nodes[r.Node.Name] = *r.Node
	case r.NodeRemoved != nil:
		delete(f.fleet.nodes, r.NodeRemoved.Name)
	case r.Cards != nil:
		f.fleet.publish(*r.Cards)
	case r.Policy != nil:
		f.admission.policy(r.Policy.Name)
		f.findings.unbound[r.Policy.Name] = r.Policy.Unbound
	case r.Webhook != nil:
		f.admission.webhook(r.Webhook.Name)
	case r.Admission != nil:
		f.admission.add(r.Admission)
	case r.Request != nil:
		f.requests = append(f.requests, r.Request.Duration)
	case r.PodSubmitted != nil:
		f.pods.submit(r.At, r.PodSubmitted)
	case r.PodBound != nil:
		f.pods.bind(r.At, r.PodBound)
	case r.PodRunning != nil:
		f.pods.start(r.At, r.PodRunning.Pod)
	case r.PodEnded != nil:
		f.end(r.At, r.PodEnded)
	case r.Kubelet != nil:
		f.kubelets.add(r.At, f.pods.byID[r.Kubelet.Pod], r.Kubelet)
	case r.ClaimAllocated != nil:
		f.allocate(r.At, r.ClaimAllocated)
	case r.ClaimReleased != nil:
		f.fleet.use(f.claims[r.ClaimReleased.Claim], -1)
		delete(f.claims, r.ClaimReleased.Claim)
	case r.Action != nil:
		f.faults.act(f.now, r.Action)
		f.fleet.followFailures(r.Action)
	case r.Backlog != nil:
		f.backlog = r.Backlog
	case r.Checkpoint != nil:
		f.judged = true
	case r.Finding != nil:
		f.findings.add(*r.Finding)
	default:
		f.upgrade.add(r.At, r)
	}
}

func (f *Fold) advance(to time.Duration) {
	if to <= f.now {
		return
	}
	f.fleet.elapse(to - f.now)
	f.series.hold(f.now, to, level{f.fleet.allocatedShare(), f.pods.counts.Running, f.pods.counts.Pending})
	f.now = to
}

func (f *Fold) end(at time.Duration, e *event.PodEnded) {
	p := f.pods.end(at, e)
	switch {
	case p == nil:
	case e.Outcome == event.Rejected:
		f.findings.deny(p, e.Reason)
	case e.Fault != 0:
		f.faults.evict(e.Fault, p)
	}
}

func (f *Fold) allocate(at time.Duration, c *event.ClaimAllocated) {
	if len(c.Devices) > 0 {
		f.fleet.use(f.claims[c.Claim], -1)
		f.claims[c.Claim] = c.Devices
		f.fleet.use(c.Devices, +1)
		if !c.Plugin && !c.Restored {
			f.allocated.add(at)
		}
	}
	for _, id := range c.Pods {
		f.pods.hold(id, c.Claim, f.claims[c.Claim])
	}
}

// Counts is the pods' states at this moment. Unlike Result, it costs nothing.
func (f *Fold) Counts() result.Pods { return f.pods.counts }

// Result gives the figures of the log so far, without verdicts or charts.
func (f *Fold) Result() *result.Result {
	r := &result.Result{
		SchemaVersion:    result.SchemaVersion,
		Scenario:         f.config.Scenario,
		Description:      f.config.Description,
		Clock:            result.VirtualClock,
		Seed:             f.config.Seed,
		Environment:      f.config.Environment,
		Fleet:            f.fleet.summary(),
		SimulatedSeconds: f.now.Seconds(),
		Pods:             f.pods.counts,
		Admission:        f.admission.summary(),
		GPU:              f.fleet.usage(),
		Scheduler:        result.Scheduler{Delegated: map[string]int64{}},
		Pending:          []result.Pending{},
		Audit:            result.Audit{Violations: f.findings.violations, Enforced: f.config.EnforceAudit},
		Expectations:     []result.Expectation{},
	}
	r.Wait, r.Startup, r.Workloads = f.pods.summary(f.config.Workloads)
	f.kubelets.summarise(r, f.now)
	if f.config.External {
		r.UserNamespaces.IsolatedPercent = nil
		r.Admission = result.Admission{Policies: map[string]result.Policy{}, Plugins: map[string]result.Plugin{}, Webhooks: map[string]result.Webhook{}}
	}
	r.Findings = f.findings.summary(r.Admission.Policies, append(f.fleet.findings(), f.admission.findings()...))
	f.upgrade.fill(r)
	f.billing.summarise(f.now, r)
	var lost float64
	r.Faults, lost = f.faults.summary(f.now)
	if r.GPU.AllocatedHours != nil {
		r.GPU.LostHours = &lost
	}
	if !f.config.External {
		r.Counts.PolicyEvaluationsPerPod = perPod(f.admission.evaluations, r.Pods)
	}
	if !f.config.Virtual {
		r.Clock = result.RealClock
		r.Throughput.PodsPerSecond = f.pods.started.since(f.pods.firstSubmitted())
		r.Throughput.ClaimsPerSecond = f.allocated.since(f.pods.firstSubmitted())
		r.Request = result.Request{Count: new(len(f.requests)), Latency: rank(f.requests, 0).latency()}
	}
	r.Environment.Shortcuts = []string{}
	if f.started != nil {
		r.Fleet.ReadySeconds = new(f.started.FleetReady.Seconds())
		r.Environment.Shortcuts = append(r.Environment.Shortcuts, f.started.Shortcuts...)
	}
	if f.backlog != nil {
		if !f.backlog.Unexplained {
			r.GPU.StrandedPercent = f.fleet.percentOfCards(f.backlog.StrandedParts)
		}
		for _, g := range f.backlog.Groups {
			r.Pending = append(r.Pending, result.Pending(g))
		}
	}
	if f.finished != nil {
		addTotals(r, f.finished)
	}
	return r
}

// Final is Result with its charts, at the end of the log. A log that stops short gives a partial result.
func (f *Fold) Final() *result.Result {
	r := f.Result()
	r.Partial = f.finished == nil || f.finished.Interrupted
	r.Charts = &result.Charts{
		Series:      f.series.summary(),
		WaitSeconds: f.pods.waits().curve(time.Second),
		AdmissionMs: rank(f.admission.chain, 0).curve(time.Millisecond),
		Nodes:       f.fleet.nodeUse(),
	}
	return r
}

func addTotals(r *result.Result, end *event.Finished) {
	r.Capped = end.Capped
	r.WallSeconds = new(end.Wall.Seconds())
	r.PeakMemoryBytes = end.PeakMemoryBytes
	if end.Work == nil {
		return
	}
	r.Scheduler.Attempts = new(end.Work.SchedulingAttempts)
	maps.Copy(r.Scheduler.Delegated, end.Work.Delegated)
	r.Counts.APIWritesPerPod = perPod(end.Work.APIWrites, r.Pods)
	if end.Work.AllocatorCalls != nil {
		r.Counts.AllocatorCallsPerPod = perPod(*end.Work.AllocatorCalls, r.Pods)
	}
}

func perPod(total int64, pods result.Pods) *float64 {
	if pods.Submitted == 0 {
		return nil
	}
	return new(float64(total) / float64(pods.Submitted))
}

// rate counts occurrences and remembers the last.
type rate struct {
	count int
	last  time.Duration
}

func (r *rate) add(at time.Duration) { r.count, r.last = r.count+1, max(r.last, at) }

func (r rate) since(first time.Duration) *float64 {
	if r.count == 0 || first == Never || r.last <= first {
		return nil
	}
	return new(float64(r.count) / (r.last - first).Seconds())
}
