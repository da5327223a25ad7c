// Package controllers runs those of kube-controller-manager's controllers that a scenario needs,
// with its default worker counts and each under its own service account.
package controllers

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/component-base/featuregate"

	"github.com/fleetsim/fleetsim/sim/internal/models"
	"github.com/fleetsim/fleetsim/sim/internal/settle"
)

// Needs says what a scenario uses.
type Needs struct {
	// Kinds are those of its manifests, mid-run ones included.
	Kinds sets.Set[schema.GroupKind]
	// DRA is false where the server has no resource.k8s.io/v1.
	DRA bool
	// DeviceTaints and NodeTaints say that a NoExecute taint may appear.
	DeviceTaints, NodeTaints bool
	// Heartbeats says that nodes renew leases, so that the lack of one means something.
	Heartbeats bool
	// Open says that outside clients can make objects of any kind.
	Open bool
	// Volumes says that PersistentVolumeClaims come to exist.
	Volumes bool
	// Restores says that pods are put back before their claims, which the claim controller must not see.
	Restores bool
}

// Config joins the controllers to a cluster.
type Config struct {
	Needs
	// Virtual leaves out what runs on wall-clock timers, for the models to do.
	Virtual    bool
	Shortcuts  bool
	NodeTiming models.NodeTiming
	// ClientConfig returns credentials for a service account in kube-system.
	ClientConfig func(serviceAccount string) *rest.Config
	Informers    informers.SharedInformerFactory
	Ledger       *settle.Ledger
	// RootCA is the certificate that the server's clients trust.
	RootCA []byte
}

// Set is the controllers of one cluster.
type Set struct {
	Config
	loops []func(context.Context)
	// ready holds a check for each controller that adds its handlers only once it runs.
	ready []func() bool
	// untimedQuotas is nil on the real clock, and without quotas.
	untimedQuotas *untimedQuotas
}

// controller is what a constructor is given.
type controller struct {
	config    *rest.Config
	client    kubernetes.Interface
	informers *settle.Factory
}

type builder struct {
	serviceAccount string
	needed         bool
	build          func(context.Context, controller) error
}

// New adds the controllers' handlers. Call it before the informers start.
func New(ctx context.Context, config Config) (*Set, error) {
	s := &Set{Config: config}
	return s, s.build(ctx, slices.Concat(s.clusterControllers(), s.workloadControllers(), s.openControllers()))
}

func (s *Set) build(ctx context.Context, builders []builder) error {
	for _, b := range builders {
		if !b.needed {
			continue
		}
		config := s.ClientConfig(b.serviceAccount)
		client, err := kubernetes.NewForConfig(config)
		if err == nil {
			err = b.build(ctx, controller{config, client, s.Ledger.Informers(s.Informers, b.serviceAccount)})
		}
		if err != nil {
			return fmt.Errorf("starting %s: %w", b.serviceAccount, err)
		}
	}
	return nil
}

// Start runs the controllers built so far, and returns once the ledger follows them all.
func (s *Set) Start(ctx context.Context) error {
	s.Informers.Start(ctx.Done())
	for _, loop := range s.loops {
		go loop(ctx)
	}
	ready := s.ready
	s.loops, s.ready = nil, nil
	// Upstream offers no signal for these, only a state to look at.
	err := wait.PollUntilContextTimeout(ctx, 2*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		for len(ready) > 0 && ready[0]() {
			ready = ready[1:]
		}
		return len(ready) == 0, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the controllers to start: %w", err)
	}
	return nil
}

func (s *Set) run(loop func(context.Context)) { s.loops = append(s.loops, loop) }

func (s *Set) runWorkers(loop func(context.Context, int), workers int) {
	s.run(func(ctx context.Context) { loop(ctx, workers) })
}

// Uses says whether the cluster can hold any of these kinds of one API group.
func (n Needs) Uses(group string, kinds ...string) bool {
	for _, kind := range kinds {
		if n.Open || n.Kinds.Has(schema.GroupKind{Group: group, Kind: kind}) {
			return true
		}
	}
	return false
}

func enabled(feature featuregate.Feature) bool {
	return utilfeature.DefaultFeatureGate.Enabled(feature)
}
