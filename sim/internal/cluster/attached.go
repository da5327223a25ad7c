package cluster

import (
	"context"
	"errors"
	"fmt"

	utilfeature "k8s.io/apiserver/pkg/util/feature"

	"github.com/fleetsim/fleetsim/scheduler"
	"github.com/fleetsim/fleetsim/sim/internal/clock"
	"github.com/fleetsim/fleetsim/sim/internal/observe"
	"github.com/fleetsim/fleetsim/sim/internal/remote"
	"github.com/fleetsim/fleetsim/sim/internal/settle"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// ErrUnseen says that an attached cluster does not show all that a scheduler reads.
var ErrUnseen = errors.New("the cluster does not show all that fleetsim needs to work out the cause")

// Attach returns a Cluster for a control plane that runs elsewhere. It has no Server and no
// Scheduler, its Ledger goes by a quiet period, and its clients can change only what they created.
func Attach(ctx context.Context, config Config, target *remote.Target) (_ *Cluster, err error) {
	c := &Cluster{config: config, Ledger: settle.New(config.Patience + target.Patience()), attachment: attachment{target: target}}
	c.life, c.end = context.WithCancel(context.WithoutCancel(ctx))
	defer func() {
		if err != nil {
			c.Stop()
		}
	}()
	// The models and the explanations read these, as the cluster's own components do.
	if err := utilfeature.DefaultMutableFeatureGate.SetFromMap(config.FeatureGates); err != nil {
		return nil, source.Problems{{Position: source.Position{File: "cluster.featureGates"}, Cause: err.Error(), Fix: "correct or remove the gate"}}
	}
	c.Clock = clock.NewReal(c.Ledger.Poke)
	c.Observer = observe.New(observe.Config{Clock: c.Clock, Emit: config.Emit, HourlyCost: config.HourlyCost, Evicted: config.Evicted})
	if c.session, err = target.Connect(c.life, remote.Run{Ledger: c.Ledger, Clock: c.Clock, Transform: compact, OnError: c.nodeError}); err != nil {
		return nil, fmt.Errorf("connecting to the cluster: %w", err)
	}
	c.AdminConfig, c.Admin, c.Submitter = c.session.Config, c.session.Client, c.session.Client
	c.shared, c.DRA = c.session.Informers, c.session.DRA
	c.Informers = c.Ledger.Informers(c.shared, "replay")
	needs := config.Needs
	needs.DRA = c.DRA
	if err := errors.Join(c.Observer.Watch(c.Ledger.Informers(c.shared, "observer"), c.DRA), c.newModels(needs)); err != nil {
		return nil, err
	}
	c.StartInformers()
	return c, c.Ledger.Wait(ctx)
}

// attachment is what only an attached cluster has.
type attachment struct {
	target         *remote.Target
	session        *remote.Session
	onlooker       *scheduler.Scheduler
	onlookerLedger *settle.Ledger
}

// Attached tells a control plane that runs elsewhere from the embedded one.
func (c *Cluster) Attached() bool { return c.target != nil }

// AwaitAdmission returns once what was written before the call is in force.
func (c *Cluster) AwaitAdmission(ctx context.Context) error {
	if c.Attached() {
		return c.session.AwaitAdmission(ctx)
	}
	return c.Server.AwaitAdmission(ctx)
}

// Inspect gives the scheduler's view. For an attached cluster that is the view of a stock scheduler
// which never runs, and which is built at the first call so that it costs a measured run nothing.
func (c *Cluster) Inspect(ctx context.Context) (_ *scheduler.View, err error) {
	if !c.Attached() {
		return c.Scheduler.Inspect()
	}
	if !c.DRA {
		return nil, ErrUnseen
	}
	if c.onlooker == nil {
		// The run's own ledger would wait out a quiet period, and would be stuck with a list that is refused.
		c.onlookerLedger = settle.New(c.target.Patience())
		c.Informers.Resource().V1().ResourceClaimTemplates().Informer()
		c.onlooker, err = scheduler.New(c.life, scheduler.Config{
			Profile: scheduler.Stock, Client: c.AdminConfig, Informers: c.onlookerLedger.Informers(c.shared, "explanations", unfinishedPods),
		})
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrUnseen, err)
		}
		c.StartInformers()
	}
	listing, cancel := context.WithTimeout(ctx, c.target.Patience())
	defer cancel()
	if err := errors.Join(c.shared.WaitForCacheSyncWithContext(listing).AsError(), c.onlookerLedger.Wait(listing)); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnseen, err)
	}
	return c.onlooker.Inspect()
}
