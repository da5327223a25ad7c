// Package cluster wires the API server, scheduler, controllers and nodes into one control plane.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/kubernetes/pkg/features"

	"github.com/fleetsim/fleetsim/apiserver"
	"github.com/fleetsim/fleetsim/nodes"
	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/scheduler"
	"github.com/fleetsim/fleetsim/sim/internal/clock"
	"github.com/fleetsim/fleetsim/sim/internal/controllers"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/models"
	"github.com/fleetsim/fleetsim/sim/internal/observe"
	"github.com/fleetsim/fleetsim/sim/internal/settle"
)

// Config describes a cluster.
type Config struct {
	Dir    string
	Logger *zap.Logger
	Seed   int64
	// Virtual puts the cluster on a clock.Virtual and has the caller step the scheduler.
	Virtual         bool
	FeatureGates    map[string]bool
	EmulatedVersion string
	Shortcuts       bool
	// StockLimits applies upstream's client rate limits to the scheduler and controllers.
	StockLimits     bool
	Profile         scheduler.Profile
	SchedulerConfig []byte
	// These are passed on to apiserver.Config.
	CallWebhook  func(netip.AddrPort) bool
	SignerSocket string
	Pair         *apiserver.Pair
	// Needs is completed by Start, which works out DRA and Heartbeats.
	Needs controllers.Needs
	// NodesFail says that the scenario silences a node at some point.
	NodesFail  bool
	NodeTiming models.NodeTiming
	Registry   host.Registry
	HostOf     func(node string) host.Settings
	// DefaultStorageClass supplies one, for a scenario with claims and no storage of its own.
	DefaultStorageClass bool
	// Attaches says that some pool's devices have a binding condition.
	Attaches bool
	Staged   Staged
	// Patience is how long a busy cluster may do nothing before it counts as stuck.
	Patience time.Duration

	Emit       event.Sink
	HourlyCost func(node, pool string) *float64
	// Evicted returns the fault to blame for an eviction, or zero. It must not block.
	Evicted func(observe.Eviction) int
	// QuotaRefused, if set, hears that a quota refused what a controller tried to create.
	QuotaRefused func(namespace, resource string)
}

// Cluster is a running control plane with no nodes yet.
type Cluster struct {
	Clock     clock.Clock
	Ledger    *settle.Ledger
	Observer  *observe.Observer
	Server    *apiserver.Server
	Scheduler *scheduler.Scheduler
	// AdminConfig and Admin set the cluster up. Submitter creates workloads' pods, under RBAC.
	AdminConfig      *rest.Config
	Admin, Submitter kubernetes.Interface
	// Informers is the caller's view of the shared informers.
	Informers informers.SharedInformerFactory
	// DRA is false where the server has no resource.k8s.io/v1.
	DRA bool

	config      Config
	shared      informers.SharedInformerFactory
	controllers *controllers.Set
	kwok        *nodes.KWOK
	kubelet     *nodes.Kubelet
	timers      timerModels
	life        context.Context
	end         context.CancelFunc
	attachment
}

// ErrScheduler marks a failure to build the scheduler, which its configuration may have caused.
var ErrScheduler = errors.New("the scheduler could not be built")

// Start returns a settled cluster. The context bounds only the start.
func Start(ctx context.Context, config Config) (_ *Cluster, err error) {
	c := &Cluster{config: config, Ledger: settle.New(config.Patience)}
	c.life, c.end = context.WithCancel(context.WithoutCancel(ctx))
	defer func() {
		if err != nil {
			c.Stop()
		}
	}()
	if c.Clock = clock.NewReal(c.Ledger.Poke); config.Virtual {
		c.Clock = &clock.Virtual{}
	}
	c.Observer = observe.New(observe.Config{Clock: c.Clock, Emit: config.Emit, HourlyCost: config.HourlyCost, Evicted: config.Evicted})
	// A pod's whole life takes about a dozen writes, and so does a MIG node.
	c.Ledger.LimitWrites(func() int64 { return 100_000 + 50*c.Observer.Objects() })
	if err := c.startServer(ctx); err != nil {
		return nil, err
	}
	// The API server's own queues exist by now and are left out: AwaitAdmission covers what they do.
	if err := c.Ledger.WatchQueues(); err != nil {
		return nil, err
	}
	if err := c.connect(ctx); err != nil {
		return nil, fmt.Errorf("connecting to the API server: %w", err)
	}
	if err := c.startComponents(); err != nil {
		return nil, err
	}
	return c, c.Ledger.Wait(ctx)
}

func (c *Cluster) startServer(ctx context.Context) (err error) {
	gates := map[string]bool{}
	if c.config.Virtual {
		gates = scheduler.SteppingGates()
	}
	if c.skipsNomination() {
		gates[nominationGate] = false
	}
	maps.Copy(gates, c.config.FeatureGates)
	c.Server, err = apiserver.Start(ctx, apiserver.Config{
		Dir: c.config.Dir, Logger: c.config.Logger, Seed: c.config.Seed, Shortcuts: c.config.Shortcuts, TrackFields: c.config.Needs.Open,
		FeatureGates: gates, EmulatedVersion: c.config.EmulatedVersion,
		OnWrite: c.Ledger.Wrote, OnAdmission: c.Observer.Admitted, CallWebhook: c.config.CallWebhook,
		SignerSocket: c.config.SignerSocket, Pair: c.config.Pair,
	})
	return err
}

func (c *Cluster) startComponents() (err error) {
	needs := c.config.Needs
	needs.DRA, needs.Heartbeats = c.DRA, c.heartbeats()
	c.controllers, err = controllers.New(c.life, controllers.Config{
		Needs: needs, Virtual: c.config.Virtual, Shortcuts: c.sparesWrites(), NodeTiming: c.config.NodeTiming,
		ClientConfig: c.controllerConfig, Informers: c.shared, Ledger: c.Ledger,
		RootCA: c.Server.NetworkConfig(submitter).CAData,
	})
	if err != nil {
		return err
	}
	err = errors.Join(c.Observer.Watch(c.Ledger.Informers(c.shared, "observer"), c.DRA), c.newModels(needs), c.newScheduler(), c.newNodes())
	if err != nil {
		return err
	}
	if controllers.TracksVolumeUse() {
		if err := c.Observer.WatchVolumeClaims(c.Ledger.Informers(c.shared, "observer")); err != nil {
			return err
		}
	}
	if err := c.controllers.Start(c.life); err != nil {
		return err
	}
	c.shared.WaitForCacheSyncWithContext(c.life)
	go c.kubelet.Run(c.life)
	go c.Scheduler.Run(c.life)
	c.Ledger.AddProbe(c.Scheduler.Busy)
	c.Ledger.AddProbe(c.Observer.StartingNode)
	return nil
}

// StartInformers starts those that the caller has asked Informers for since Start.
func (c *Cluster) StartInformers() { c.shared.Start(c.life.Done()) }

// StartDiscovering starts the garbage collector and quota. Call it once, when the manifests'
// custom resources are defined and the cluster has settled.
func (c *Cluster) StartDiscovering() error {
	if c.Attached() {
		return nil
	}
	return c.controllers.StartDiscovering(c.life)
}

func (c *Cluster) newScheduler() (err error) {
	config := scheduler.Config{
		Profile:       c.config.Profile,
		Configuration: c.config.SchedulerConfig,
		Client:        c.limited(c.Server.ClientConfig("system:kube-scheduler"), schedulerLimit),
		Informers:     c.Ledger.Informers(c.shared, "scheduler", unfinishedPods),
		RecordEvents:  !c.sparesWrites(),
		OnChange:      c.Ledger.Poke,
	}
	if c.config.Virtual {
		config.Stepping = &scheduler.Stepping{Seed: c.config.Seed, Clock: c.Clock, Identify: func(pod *corev1.Pod) (string, int64) {
			identity := c.Observer.Identify(pod)
			return identity.Namespace + "/" + identity.Name, identity.Order
		}}
	}
	if c.Scheduler, err = scheduler.New(c.life, config); err != nil {
		return fmt.Errorf("%w: %w", ErrScheduler, err)
	}
	return nil
}

// nominationGate has the scheduler patch a pod with its node just before binding it there, as a
// hint to autoscalers. No component of a run reads the hint.
const nominationGate = string(features.NominatedNodeNameForExpectation)

func (c *Cluster) skipsNomination() bool {
	_, chosen := c.config.FeatureGates[nominationGate]
	// Before 1.35 the gate is off, or does not exist.
	return c.config.Shortcuts && !chosen && cmp.Or(c.config.EmulatedVersion, "1.36") >= "1.35"
}

// sparesWrites says whether to leave out the writes that only an outside client would miss.
func (c *Cluster) sparesWrites() bool { return c.config.Shortcuts && !c.config.Needs.Open }

// Shortcuts names those in force.
func (c *Cluster) Shortcuts() []string {
	if c.Attached() {
		return nil
	}
	names := c.Server.Shortcuts()
	if c.sparesWrites() {
		names = append(names, "noEvents", "claimStatusUpdates")
		if !c.config.Virtual && !c.heartbeats() {
			names = append(names, "noIdleLeases")
		}
	}
	if c.skipsNomination() {
		names = append(names, "noNominationHint")
	}
	return names
}

// Stop ends every component.
func (c *Cluster) Stop() {
	c.end()
	if c.Server != nil {
		c.Server.Stop()
	}
}
