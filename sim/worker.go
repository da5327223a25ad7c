package sim

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/fleetsim/fleetsim/sim/internal/check/trial"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/remote"
	"github.com/fleetsim/fleetsim/sim/internal/replay"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/worker"
)

// task is what a worker is to do with a scenario.
type task struct {
	Scenario     *scenario.Scenario
	ValidateOnly bool
	Serve        bool
	DumpPath     string
	Against      *remote.Target
	// Check is set in place of all the rest to try manifests.
	Check *trial.Job `json:",omitempty"`
	// Peer is set in place of all the rest, by another worker.
	Peer *replay.PeerJob `json:",omitempty"`
}

// ServeWorker must be the first call in main, or in TestMain. It returns at once, unless
// this process was started as a worker: then it runs a cluster and never returns.
func ServeWorker() {
	worker.Serve(func(ctx context.Context, a worker.Assignment, sink event.Sink) error {
		var t task
		if err := json.Unmarshal(a.Task, &t); err != nil {
			return fmt.Errorf("reading the worker's task: %w", err)
		}
		if t.Peer != nil {
			return replay.ServePeer(ctx, *t.Peer, a, sink)
		}
		if t.Check != nil {
			return serveCheck(ctx, *t.Check, a, sink)
		}
		return replay.Run(ctx, replay.Job{
			Scenario: t.Scenario, ValidateOnly: t.ValidateOnly, Serve: t.Serve, DumpPath: t.DumpPath, Against: t.Against,
			Dir: a.Dir, Logger: a.Logger, Launched: a.Launched,
		}, sink)
	})
}

func (t task) job() (worker.Job, error) {
	encoded, err := json.Marshal(t)
	if err != nil {
		return worker.Job{}, fmt.Errorf("encoding the scenario: %w", err)
	}
	return worker.Job{Task: encoded, Shortcuts: t.Scenario.Cluster.Shortcuts && t.Against == nil}, nil
}
