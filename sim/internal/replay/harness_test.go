package replay_test

import (
	"context"
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/metrics"
	"github.com/fleetsim/fleetsim/sim/internal/models"
	"github.com/fleetsim/fleetsim/sim/internal/replay"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/worker"
	"github.com/fleetsim/fleetsim/sim/result"
)

type task struct {
	Scenario   *scenario.Scenario
	NodeTiming *models.NodeTiming
}

func TestMain(m *testing.M) {
	worker.Serve(func(ctx context.Context, a worker.Assignment, sink event.Sink) error {
		var t task
		if err := json.Unmarshal(a.Task, &t); err != nil {
			return err
		}
		return replay.Run(ctx, replay.Job{Scenario: t.Scenario, NodeTiming: t.NodeTiming, Dir: a.Dir, Logger: a.Logger, Launched: a.Launched}, sink)
	})
	os.Exit(m.Run())
}

// header is three lines long, which the tests of line numbers rely on.
const header = "apiVersion: fleetsim/v1\nkind: Scenario\nname: test\n"

type outcome struct {
	records []event.Record
	result  *result.Result
	pods    []*metrics.Pod
}

func try(t *testing.T, body string, timing *models.NodeTiming, set ...string) (outcome, error) {
	t.Helper()
	s, err := scenario.Parse("test.yaml", []byte(header+body), ".", scenario.Options{Set: set})
	require.NoError(t, err, body)
	encoded, err := json.Marshal(task{s, timing})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()

	var o outcome
	fold := metrics.New(metrics.Config{Virtual: s.Clock == scenario.VirtualClock, EnforceAudit: true})
	err = worker.Run(ctx, worker.Job{Task: encoded, Shortcuts: s.Cluster.Shortcuts}, worker.Observer{Record: func(r event.Record, _ []byte) error {
		o.records = append(o.records, r)
		fold.Add(r)
		return nil
	}})
	require.NoError(t, ctx.Err(), "the run did not end by itself")
	o.result, o.pods = fold.Final(), fold.Pods()
	return o, err
}

func play(t *testing.T, body string, set ...string) outcome {
	t.Helper()
	o, err := try(t, body, nil, set...)
	require.NoError(t, err, body)
	return o
}
