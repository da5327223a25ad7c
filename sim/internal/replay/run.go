// Package replay plays a scenario on an embedded cluster, on either clock, and logs what happens.
package replay

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/fleetsim/fleetsim/sim/internal/apply"
	"github.com/fleetsim/fleetsim/sim/internal/clock"
	"github.com/fleetsim/fleetsim/sim/internal/cluster"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/fleet"
	"github.com/fleetsim/fleetsim/sim/internal/models"
	"github.com/fleetsim/fleetsim/sim/internal/remote"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/signer"
	"github.com/fleetsim/fleetsim/sim/internal/timeline"
	"github.com/fleetsim/fleetsim/sim/internal/webhook"
)

// Job is one run. A process can do only one, since upstream keeps its gates and queues globally.
type Job struct {
	Scenario *scenario.Scenario
	// Dir is a private folder, which the caller removes.
	Dir string
	// ValidateOnly stops once the server has judged the input, before any node is made.
	ValidateOnly bool
	// Serve lets outside clients in, and keeps the cluster running on the real clock until ctx ends.
	Serve bool
	// Against, if set, is the control plane to use in place of an embedded one.
	Against *remote.Target
	// DumpPath, if set, receives the final objects.
	DumpPath string
	Logger   *zap.Logger
	// Launched is when the user's wait began.
	Launched time.Time
	// NodeTiming, if set, replaces the node lifecycle controller's stock settings and its model's.
	NodeTiming *models.NodeTiming
}

// run is the state of a Job.
type run struct {
	Job
	emit     event.Sink
	timeline *timeline.Timeline
	cluster  *cluster.Cluster
	applier  *apply.Applier
	fleet    *fleet.Fleet
	restarts restarts
	restored restoredPods
	finished finishedPods
	staged   cluster.Staged
	// webhooks are the built-in ones, which read namespaces.
	webhooks   map[string]*webhook.Server
	namespaces corelisters.NamespaceLister
	signer     *signer.Signer
	// peer is how to reach the second API server, and stopPeer ends its process.
	peer     *event.Serving
	stopPeer func()

	// acting is held by whatever changes the fleet, since on the real clock several things can.
	acting sync.Mutex
	// followUps is the real clock's player while it plays.
	followUps atomic.Pointer[realPlayer]
	// setUpWrites is how many writes came before time zero.
	setUpWrites int64
	// served is set once outside clients have been let in. From then on, a stop is the normal end.
	served bool
}

// interruptedExplainLimit keeps Ctrl-C prompt. Pods not explained by then get the cause timeout.
const interruptedExplainLimit = 3 * time.Second

// errCapped ends a real-clock run at `until`.
var errCapped = errors.New("the run reached its time limit")

// Run ends with a Finished record unless it returns an error, which is source.Problems for bad
// input. Cancelling ctx interrupts it, which is no error. The cluster is left running, for the
// process to take with it.
func Run(ctx context.Context, job Job, emit event.Sink) error {
	r := &run{Job: job, emit: emit, stopPeer: func() {}}
	defer func() { r.stopPeer() }()
	err := r.prepare(ctx)
	started := err == nil && !job.ValidateOnly
	if started {
		err = r.play(ctx)
	}
	finished := event.Finished{Interrupted: err != nil && ctx.Err() != nil, Capped: errors.Is(err, errCapped)}
	if err != nil && !finished.Interrupted && !finished.Capped {
		return err
	}
	finished.Interrupted = finished.Interrupted && !r.served
	var end time.Duration
	if started {
		if end, err = r.conclude(context.WithoutCancel(ctx), &finished); err != nil {
			return err
		}
	}
	if finished.Wall = time.Since(job.Launched); job.Against == nil {
		finished.PeakMemoryBytes = peakMemory()
	}
	emit(event.Record{At: end, Finished: &finished})
	return nil
}

func (r *run) virtual() bool { return r.Scenario.Clock == scenario.VirtualClock }

func (r *run) stage(doing string) { r.emit(event.Record{Stage: &event.Stage{Doing: doing}}) }

func (r *run) play(ctx context.Context) error {
	if virtual, ok := r.cluster.Clock.(*clock.Virtual); ok {
		return r.playVirtual(ctx, virtual)
	}
	return r.playReal(ctx)
}

// conclude describes the final state, and returns the time at which the run ended.
func (r *run) conclude(ctx context.Context, finished *event.Finished) (time.Duration, error) {
	// A cluster that was cut short goes on working, and must not change the counts any more.
	r.cluster.Observer.Freeze()
	end := r.cluster.Clock.Elapsed()
	finished.Work = r.work()
	r.acting.Lock()
	defer r.acting.Unlock()
	for _, message := range r.fleet.BlockedDrains() {
		r.cluster.Observer.Find("drainBlocked", message)
	}
	if finished.Interrupted || r.served {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, interruptedExplainLimit)
		defer cancel()
	}
	err := r.explain(ctx, end)
	if err == nil && r.DumpPath != "" {
		if err = r.dump(); err != nil {
			err = fmt.Errorf("writing the dump: %w", err)
		}
	}
	return end, err
}

func (r *run) work() *event.Work {
	if r.cluster.Attached() {
		return nil
	}
	now := r.cluster.Scheduler.Stats()
	return &event.Work{
		APIWrites:          r.cluster.Ledger.Writes() - r.setUpWrites,
		SchedulingAttempts: now.Attempts,
		AllocatorCalls:     now.AllocatorCalls,
		Delegated:          now.Delegated,
	}
}
