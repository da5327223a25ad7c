package replay

import (
	"cmp"
	"context"
	"fmt"

	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/internal/timeline"
)

// drawnKinds names the actions that stand for a pool's random card failures.
var drawnKinds = map[scenario.EventKind]string{scenario.TaintDevices: "cardFailure", scenario.UntaintDevices: "cardRepair"}

// act carries out one event other than an expectation, and logs it.
func (r *run) act(ctx context.Context, e timeline.Event) (err error) {
	r.acting.Lock()
	defer r.acting.Unlock()
	r.cluster.Observer.Step()
	at, action := r.cluster.Clock.Elapsed(), event.Action{Kind: string(e.Action.Kind)}
	switch e.Action.Kind {
	case scenario.Apply:
		err = r.applyNow(ctx, e.Action.Apply, &action)
	case scenario.Resize:
		action.Detail, err = r.resize(ctx, e.Action)
	case scenario.Delete:
		err = r.deleteNow(ctx, e.Action.Delete, &action)
	case scenario.FailWebhook, scenario.RecoverWebhook:
		action.Detail = r.changeWebhook(e.Action)
	case scenario.RotateKey:
		action.Detail, err = r.rotateKey(e.Action.RotateKey)
	default:
		if action, err = r.fleet.Act(ctx, e.Action); err != nil {
			var problems source.Problems
			err = cmp.Or(blame(&problems, subjectAt("the change for "+action.Kind, e.Action.Position), err), problems.Err())
		}
	}
	drawn := e.Index < 0
	switch {
	case err != nil:
		return err
	case action.Detail != "":
		if drawn {
			action.Kind = drawnKinds[e.Action.Kind]
		}
		r.emit(event.Record{At: at, Action: &action})
	case !drawn:
		// A drawn failure can fall on a node that the pool does not have at the time.
		r.cluster.Observer.Find("noEffect", fmt.Sprintf("%s: %s found nothing to change", e.Action.Position, action.Kind))
	}
	return nil
}

// check has an expectation event judged on the log so far.
func (r *run) check(ctx context.Context, e timeline.Event) error {
	if err := r.explain(ctx, r.cluster.Clock.Elapsed()); err != nil {
		return err
	}
	r.cluster.Observer.Emit(event.Record{Checkpoint: &event.Checkpoint{Event: e.Index}})
	return nil
}

// noteUnplayed names the actions that `until` cut off while they waited for a workload.
// The scenario's reader has already noted those whose own time is past it.
func (r *run) noteUnplayed(left *agenda) {
	for _, e := range left.held {
		if e.Action.Kind != scenario.Expect {
			r.cluster.Observer.Find("noEffect", fmt.Sprintf("%s: %s never took place, because `until` came before the end of %s", e.Action.Position, e.Action.Kind, e.After))
		}
	}
}
