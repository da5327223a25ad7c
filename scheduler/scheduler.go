// Package scheduler runs upstream's kube-scheduler inside the process, with or without this
// project's plugins: freely on the real clock, or one repeatable decision at a time on a virtual one.
package scheduler

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	fwk "k8s.io/kube-scheduler/framework"
	upstream "k8s.io/kubernetes/pkg/scheduler"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/profile"

	"github.com/fleetsim/fleetsim/scheduler/internal/binding"
	"github.com/fleetsim/fleetsim/scheduler/internal/freerun"
	"github.com/fleetsim/fleetsim/scheduler/internal/plugins"
	"github.com/fleetsim/fleetsim/scheduler/internal/stepping"
)

// Profile chooses the plugins that allocate devices.
type Profile string

// The profiles.
const (
	// Stock is upstream's plugins alone.
	Stock Profile = "stock"
	// Indexed makes placements that upstream could make, faster. It is the default.
	Indexed Profile = "indexed"
	// Packed also picks nodes and devices to strand the least.
	Packed Profile = "packed"
)

// Config describes a scheduler. Client and Informers are required.
type Config struct {
	Profile Profile
	// Configuration is an optional KubeSchedulerConfiguration. See CheckConfiguration and Unhonoured.
	Configuration []byte
	Client        *rest.Config
	// Informers must not have been started, and its pod handlers must see only unfinished pods.
	Informers    informers.SharedInformerFactory
	RecordEvents bool
	// OnChange is called whenever Busy may have become empty. It may be called from any goroutine.
	OnChange func()
	// Stepping, if set, has the caller drive the scheduler with Runnable and Step.
	Stepping *Stepping

	// editProfile lets a test add a plugin.
	editProfile func(*schedulerconfig.KubeSchedulerProfile, frameworkruntime.Registry)
}

// Stepping makes every decision a function of the cluster's state and a seed.
// The process must have the gates of SteppingGates.
type Stepping struct {
	// Seed breaks ties between nodes.
	Seed  int64
	Clock Clock
	// Identify gives a pod a name that is the same in every run, and its place in the queue among
	// pods of its priority. It is called from any goroutine.
	Identify func(*corev1.Pod) (name string, order int64)
}

// Clock is simulated time. It calls f on the goroutine that calls Step.
type Clock interface {
	Now() time.Time
	AfterFunc(d time.Duration, f func()) (stop func())
}

// Stats counts a scheduler's work since it was made.
type Stats struct {
	// Attempts counts searches for a node.
	Attempts int64
	// AllocatorCalls is nil under Stock, whose plugin does not count them.
	AllocatorCalls *int64
	// Delegated counts the pods that went to upstream's DRA plugin unchanged, by reason.
	Delegated map[string]int64
}

// driver is what differs between the two clocks.
type driver interface {
	Run(ctx context.Context)
	Busy() string
}

// Scheduler is one kube-scheduler.
type Scheduler struct {
	profile   Profile
	driver    driver
	stepper   *stepping.Stepper
	inspector *inspector
	counters  plugins.Counters
	attempts  atomic.Int64
}

// New builds a scheduler and registers its informers, which the caller then starts.
// All that it starts ends with ctx.
func New(ctx context.Context, config Config) (*Scheduler, error) {
	if config.Profile == "" {
		config.Profile = Indexed
	}
	if config.OnChange == nil {
		config.OnChange = func() {}
	}
	if err := checkGates(config.Stepping != nil); err != nil {
		return nil, err
	}
	settings, err := decode(config.Configuration)
	if err != nil {
		return nil, err
	}
	profiles, err := runningProfiles(settings, config.Profile, config.Stepping != nil)
	if err != nil {
		return nil, err
	}
	client, err := kubernetes.NewForConfig(config.Client)
	if err != nil {
		return nil, fmt.Errorf("making the scheduler's client: %w", err)
	}
	recorders, err := newRecorders(ctx, client, config.RecordEvents)
	if err != nil {
		return nil, err
	}

	s := &Scheduler{profile: config.Profile}
	bindings := binding.NewLedger(config.OnChange)
	registry := withRegistered(plugins.Registry(&s.counters))
	if config.editProfile != nil {
		config.editProfile(&profiles[0], registry)
	}
	sched, err := upstream.New(ctx, client, config.Informers, nil, bindings.Recorders(recorders),
		upstream.WithComponentConfigVersion(settings.APIVersion),
		upstream.WithKubeConfig(config.Client),
		upstream.WithProfiles(profiles...),
		upstream.WithPercentageOfNodesToScore(settings.PercentageOfNodesToScore),
		upstream.WithParallelism(settings.Parallelism),
		upstream.WithPodInitialBackoffSeconds(settings.PodInitialBackoffSeconds),
		upstream.WithPodMaxBackoffSeconds(settings.PodMaxBackoffSeconds),
		upstream.WithFrameworkOutOfTreeRegistry(registry),
	)
	if err != nil {
		return nil, fmt.Errorf("building the scheduler: %w", err)
	}
	s.countAttempts(sched)
	if s.inspector, err = newInspector(ctx, sched, settings.Profiles); err != nil {
		return nil, err
	}
	if step := config.Stepping; step != nil {
		s.stepper, err = stepping.New(sched, bindings, config.Informers,
			stepping.Config{Seed: step.Seed, AfterFunc: step.Clock.AfterFunc, Identify: step.Identify})
		s.driver = s.stepper
	} else {
		s.driver = freerun.New(sched, bindings, config.OnChange, config.Profile != Stock)
	}
	if err != nil {
		return nil, fmt.Errorf("preparing the scheduler for stepping: %w", err)
	}
	return s, nil
}

func newRecorders(ctx context.Context, client kubernetes.Interface, record bool) (profile.RecorderFactory, error) {
	if !record {
		return func(string) events.EventRecorderLogger { return &events.FakeRecorder{} }, nil
	}
	broadcaster := events.NewBroadcaster(&events.EventSinkImpl{Interface: client.EventsV1()})
	context.AfterFunc(ctx, broadcaster.Shutdown)
	if err := broadcaster.StartRecordingToSinkWithContext(ctx); err != nil {
		return nil, fmt.Errorf("recording the scheduler's events: %w", err)
	}
	return profile.NewRecorderFactory(broadcaster), nil
}

func (s *Scheduler) countAttempts(sched *upstream.Scheduler) {
	search := sched.SchedulePod
	sched.SchedulePod = func(ctx context.Context, f framework.Framework, state fwk.CycleState, pod *framework.QueuedPodInfo) (upstream.ScheduleResult, error) {
		s.attempts.Add(1)
		return search(ctx, f, state, pod)
	}
}

// Run blocks until ctx ends. On the real clock it schedules meanwhile; a stepped scheduler
// only releases its plugins at the end. Call it once the informers have synced.
func (s *Scheduler) Run(ctx context.Context) { s.driver.Run(ctx) }

// Busy says what the scheduler is doing, or "" if it will do nothing more until the cluster changes
// or a timeout of minutes passes. Pods that only wait for Step do not count.
func (s *Scheduler) Busy() string { return s.driver.Busy() }

// Runnable reports whether Step has anything to do. Ask when the cluster has settled, or after
// a Step that did not ask for that. On the real clock it is always false.
func (s *Scheduler) Runnable() bool { return s.stepper != nil && s.stepper.Runnable() }

// Step decides on the next pod or gang. If it returns false, nothing has been written yet and
// Step must be called again. If it returns true, the placements since the last such return are
// being bound, and the cluster must settle before the next call.
func (s *Scheduler) Step(ctx context.Context) (mustSettle bool) {
	return s.stepper == nil || s.stepper.Step(ctx)
}

// Stats is safe to call at any time.
func (s *Scheduler) Stats() Stats {
	stats := Stats{Attempts: s.attempts.Load()}
	if s.profile != Stock {
		counted := s.counters.Snapshot()
		stats.AllocatorCalls, stats.Delegated = &counted.AllocatorCalls, counted.Delegated
	}
	return stats
}
