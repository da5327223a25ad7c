// Package deviceslices is the DeviceSlices plugin, which stands in for upstream's DynamicResources.
// It filters and scores nodes from the device index, then has upstream's plugin allocate on the chosen node.
package deviceslices

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	dracel "k8s.io/dynamic-resource-allocation/cel"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/dynamicresources"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"

	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/index"
	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/packing"
)

// Name is the plugin's name in a scheduler configuration.
const Name = "DeviceSlices"

// Shared is what all the profiles of one scheduler have in common, since they allocate the same devices.
type Shared struct {
	index      *index.Index
	features   feature.Features
	taintRules bool
	pending    sync.Mutex // keeps upstream's reservations and the index's in the same order
}

// NewShared starts an index on the scheduler's informers.
func NewShared(h fwk.Handle) (*Shared, error) {
	s := &Shared{features: feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate)}
	config := index.Config{
		Features: dynamicresources.AllocatorFeatures(s.features),
		CEL: dracel.Features{
			EnableConsumableCapacity: s.features.EnableDRAConsumableCapacity,
			EnableListTypeAttributes: s.features.EnableDRAListTypeAttributes,
		},
	}
	if s.features.EnableDynamicResourceAllocation {
		s.taintRules = utilfeature.DefaultFeatureGate.Enabled(features.DRADeviceTaintRules)
		config.Informers, config.TaintRules = h.SharedInformerFactory(), s.taintRules
	}
	var err error
	s.index, err = index.New(config)
	return s, err
}

// Index returns the scheduler's device index.
func (s *Shared) Index() *index.Index { return s.index }

// Plugin is DeviceSlices for one profile. The extension points that it does not define are upstream's.
type Plugin struct {
	*dynamicresources.DynamicResources
	*Shared
	handle        fwk.Handle
	counters      *Counters
	packed        bool
	filterTimeout time.Duration
	started       atomic.Bool // some pod has been tried

	// Only the scheduling goroutine uses these.
	scene  scene
	demand packing.Demand[index.Ask]
	seen   podSet
}

var (
	_ fwk.PreEnqueuePlugin  = &Plugin{}
	_ fwk.PreFilterPlugin   = &Plugin{}
	_ fwk.FilterPlugin      = &Plugin{}
	_ fwk.PostFilterPlugin  = &Plugin{}
	_ fwk.PreScorePlugin    = &Plugin{}
	_ fwk.ScorePlugin       = &Plugin{}
	_ fwk.ReservePlugin     = &Plugin{}
	_ fwk.PreBindPlugin     = &Plugin{}
	_ fwk.EnqueueExtensions = &Plugin{}
	_ fwk.SignPlugin        = &Plugin{}
)

// New makes the plugin for one profile.
func New(ctx context.Context, rawArgs runtime.Object, h fwk.Handle, shared *Shared, counters *Counters) (*Plugin, error) {
	args, err := DecodeArgs(rawArgs)
	if err != nil {
		return nil, err
	}
	pl := &Plugin{Shared: shared, handle: h, counters: counters, packed: args.Mode == Packed}
	upstreamArgs := args.upstream()
	if upstreamArgs.FilterTimeout != nil {
		pl.filterTimeout = upstreamArgs.FilterTimeout.Duration
	}
	inner, err := dynamicresources.New(ctx, upstreamArgs, handle{h, &manager{h.SharedDRAManager(), shared, &pl.scene}}, shared.features)
	if err != nil {
		return nil, err
	}
	pl.DynamicResources = inner.(*dynamicresources.DynamicResources)
	if shared.taintRules {
		if err := pl.wakeAfterRuleChanges(ctx); err != nil {
			return nil, fmt.Errorf("follow DeviceTaintRules: %w", err)
		}
	}
	return pl, nil
}

// Name implements fwk.Plugin.
func (pl *Plugin) Name() string { return Name }

// show runs upstream's PreFilter, which builds its allocator, on a part of the cluster.
func (pl *Plugin) show(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, view index.View, wholeFleet bool) *fwk.Status {
	pl.scene = scene{pod: pod.UID, view: view, wholeFleet: wholeFleet}
	_, status := pl.DynamicResources.PreFilter(ctx, state, pod, nil)
	return status
}
