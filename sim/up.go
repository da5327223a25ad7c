package sim

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"k8s.io/client-go/rest"

	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/expect"
	"github.com/fleetsim/fleetsim/sim/internal/kubeconfig"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/result"
)

//go:embed up.yaml
var smallFleet []byte

// UpOptions changes how a cluster is kept up.
type UpOptions struct {
	// Options.Repeat must be zero. Progress ends when the cluster is ready, and the files are written when it stops.
	Options
	// Kubeconfig, if set, is a file that exists while the cluster is ready. Up replaces no file that it did not write.
	Kubeconfig string
}

// Cluster is a control plane that outside clients can use.
type Cluster struct {
	config *rest.Config
	stop   context.CancelFunc
	// done is closed once result and err are set.
	done   chan struct{}
	result *result.Result
	err    error
}

// Up starts a scenario's cluster on the real clock, or a small GPU fleet if name is empty, and returns
// once it is ready. The scenario's workloads and events then play as usual. The cluster runs until
// Stop is called or ctx is cancelled.
func Up(ctx context.Context, name string, options UpOptions) (*Cluster, error) {
	s, err := newServedSeries(ctx, name, options)
	if err != nil {
		return nil, err
	}
	c, ready := &Cluster{done: make(chan struct{})}, make(chan struct{})
	ctx, c.stop = context.WithCancel(ctx)
	var written *kubeconfig.File
	s.serve = func(access event.Serving) (err error) {
		c.config = &rest.Config{Host: access.Host, BearerToken: access.Token, TLSClientConfig: rest.TLSClientConfig{CAData: access.CA}, QPS: -1}
		if options.Kubeconfig != "" {
			if written, err = kubeconfig.Write(options.Kubeconfig, c.config); err != nil {
				return unwritable(options.Kubeconfig, err)
			}
		}
		close(ready)
		return nil
	}
	go func() {
		defer close(c.done)
		defer c.stop()
		defer s.discard()
		if c.err = s.runOnce(ctx, s.scenario.Name); c.err == nil {
			c.result, c.err = s.result(), s.publish()
		}
		if written != nil {
			c.err = errors.Join(c.err, written.Remove())
		}
	}()
	select {
	case <-ready:
		return c, nil
	case <-c.done:
		return nil, cmp.Or(c.err, context.Canceled)
	}
}

func newServedSeries(ctx context.Context, name string, options UpOptions) (*series, error) {
	if options.Repeat != 0 {
		return nil, badInput("--repeat", "a cluster that is kept up runs once", "leave it out")
	}
	s, err := readServed(ctx, name, options.Options)
	if err != nil {
		return nil, err
	}
	suite, err := expect.NewSuite(s)
	if err != nil {
		return nil, err
	}
	if err := fitMemory(s, options.Progress); err != nil {
		return nil, err
	}
	if err := prepareOutputs(options.Options); err != nil {
		return nil, err
	}
	return &series{scenario: s, suite: suite, options: options.Options}, prepareKubeconfig(options)
}

// readServed puts the scenario on the real clock, and notes what that changes.
func readServed(ctx context.Context, name string, options Options) (*scenario.Scenario, error) {
	reading := scenario.Options{Set: options.Set, Seed: options.Seed, CheckExpectation: expect.Check}
	parse := func() (*scenario.Scenario, error) {
		if name == "" {
			return scenario.Parse("up", smallFleet, ".", reading)
		}
		return read(ctx, name, reading)
	}
	s, err := parse()
	if err == nil && s.Clock == scenario.VirtualClock {
		reading.Set = slices.Concat(reading.Set, []string{"clock=real"})
		if s, err = parse(); err == nil {
			s.Notes = append(s.Notes, scenario.Note{Kind: "unhonouredSetting", Message: "`clock: virtual` has no effect: outside clients need the real clock"})
		}
	}
	if err == nil && s.Until != nil {
		s.Notes = append(s.Notes, scenario.Note{Kind: "unhonouredSetting", Message: "`until` does not end a cluster that is kept up"})
	}
	return s, err
}

func prepareKubeconfig(options UpOptions) error {
	path := options.Kubeconfig
	if path == "" {
		return nil
	}
	if err := kubeconfig.Clear(path); err != nil {
		return unwritable(path, err)
	}
	var problems source.Problems
	prepare(&problems, "--kubeconfig", path, filepath.Dir(path), filepath.Base(path))
	return problems.Err()
}

func unwritable(path string, reason error) error {
	return badInput("--kubeconfig", fmt.Sprintf("will not write %s: %v", path, reason), "name a file that does not exist yet")
}

// Config returns a new client configuration for an administrator, with no rate limit.
func (c *Cluster) Config() *rest.Config { return rest.CopyConfig(c.config) }

// Wait returns once the cluster has ended, with the result of all that happened in it and the
// scenario's expectations judged. If only the output files could not be written, it returns both a result and an error.
func (c *Cluster) Wait() (*result.Result, error) {
	<-c.done
	return c.result, c.err
}

// Stop ends the cluster and returns what Wait does. It may be called more than once.
func (c *Cluster) Stop() (*result.Result, error) {
	c.stop()
	return c.Wait()
}
