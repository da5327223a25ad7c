// Package sim replays scenarios on a simulated Kubernetes control plane.
//
// Each run takes place in a worker, which is a copy of the calling program. The program
// must therefore call ServeWorker before it does anything else:
//
//	func TestMain(m *testing.M) {
//		sim.ServeWorker()
//		os.Exit(m.Run())
//	}
//
//	func TestFleet(t *testing.T) {
//		r, err := sim.Run(t.Context(), "fleet.yaml", sim.Options{})
//		if err != nil || !r.Passed {
//			t.Fatal(err, r)
//		}
//	}
package sim

import (
	"errors"
	"io"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// Options changes how a scenario is run. The zero value runs it once, as written and in silence.
type Options struct {
	// Set holds PATH=VALUE overrides of the scenario's keys, applied in order.
	Set []string
	// Seed, if not nil, replaces the scenario's.
	Seed *int64
	// Repeat is the number of runs. Zero means one for Run, and for Compare as many as its metrics need.
	Repeat int
	// Against, if set, has Run and Compare use another control plane.
	Against *Against

	// Out is a folder for result.json and the reports.
	Out string
	// Dump is a file for the final Nodes, Pods, ResourceSlices and ResourceClaims.
	Dump string
	// Profile is a folder for the worker's CPU and heap profiles.
	Profile string

	// Progress gets one changing line if it is a terminal, and plain lines otherwise.
	Progress io.Writer
	// Log gets the logs of Kubernetes and etcd. If it is also Progress, it must be safe for concurrent use.
	Log io.Writer
	// Abort, once closed, stops a cancelled run at once, without explaining its pending pods.
	Abort <-chan struct{}
}

// IsBadInput tells a mistake in a scenario, a stored result or an option from a failure of the simulator.
// Such an error's text gives the place, the cause and a fix of every mistake.
func IsBadInput(err error) bool {
	_, many := errors.AsType[source.Problems](err)
	_, one := errors.AsType[source.Problem](err)
	return many || one
}

func badInput(where, cause, fix string) error {
	return source.Problems{{Position: source.Position{File: where}, Cause: cause, Fix: fix}}
}
