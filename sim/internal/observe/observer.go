// Package observe turns what the API server's watches show into the event log, and audits it.
package observe

import (
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/fleetsim/fleetsim/sim/internal/audit"
	"github.com/fleetsim/fleetsim/sim/internal/clock"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/watch"
)

// Config joins an Observer to a run. The callbacks must not call back into it.
type Config struct {
	Clock clock.Clock
	Emit  event.Sink
	// HourlyCost gives a node's price, or nil.
	HourlyCost func(node, pool string) *float64
	// Evicted hears of each eviction, and returns the fault to blame for it, or zero.
	Evicted func(Eviction) (fault int)
}

// Eviction is a pod at the moment that its eviction was requested.
type Eviction struct {
	Identity
	Node, Reason string
	Devices      []resourcev1.DeviceRequestAllocationResult
}

// Observer follows one cluster.
type Observer struct {
	config Config
	pods   corelisters.PodLister
	nodes  corelisters.NodeLister

	mu     sync.Mutex
	frozen bool
	// restoring is set while an imported cluster is put back.
	restoring bool
	// pending holds the latest state of each pod that has neither started nor ended.
	pending   map[*pod]*corev1.Pod
	alive     int
	succeeded int
	latest    Identity
	lastID    event.PodID
	order     int64
	known     map[types.UID]*pod
	expected  map[cache.ObjectName]*pod
	ordinals  map[string]int
	// gone lists the deleted pods that are still in known, oldest first.
	gone []types.UID
	// refusedOwners have had a pod rejected.
	refusedOwners map[types.UID]bool
	// vacancies are the evicted pods that their controllers have yet to replace, by workload.
	vacancies map[string][]Identity
	claims    map[types.UID]*claim
	audit     *audit.Audit
	cards     map[string]int
	pluginUse map[string]int64
	starting  map[string]bool
	said      map[event.Finding]bool
}

// New returns an observer that takes admissions at once, and the rest after Watch.
func New(config Config) *Observer {
	return &Observer{
		config:        config,
		pending:       map[*pod]*corev1.Pod{},
		known:         map[types.UID]*pod{},
		expected:      map[cache.ObjectName]*pod{},
		ordinals:      map[string]int{},
		refusedOwners: map[types.UID]bool{},
		claims:        map[types.UID]*claim{},
		vacancies:     map[string][]Identity{},
		audit:         audit.New(),
		cards:         map[string]int{},
		pluginUse:     map[string]int64{},
		starting:      map[string]bool{},
		said:          map[event.Finding]bool{},
	}
}

// Watch adds the observer's handlers. Call it before the informers start.
func (o *Observer) Watch(factory informers.SharedInformerFactory, dra bool) error {
	core := factory.Core().V1()
	o.pods, o.nodes = core.Pods().Lister(), core.Nodes().Lister()
	err := errors.Join(follow(o, core.Pods().Informer(), o.podChanged), follow(o, core.Nodes().Informer(), o.nodeChanged))
	if !dra {
		return err
	}
	resource := factory.Resource().V1()
	return errors.Join(err, follow(o, resource.ResourceSlices().Informer(), o.sliceChanged), follow(o, resource.ResourceClaims().Informer(), o.claimChanged))
}

// follow calls changed under the observer's lock, until Freeze.
func follow[T any](o *Observer, informer cache.SharedIndexInformer, changed func(before, after *T)) error {
	return watch.Changes(informer, func(before, after *T) {
		o.mu.Lock()
		defer o.mu.Unlock()
		if !o.frozen {
			changed(before, after)
		}
	})
}

// Restoring says whether pods and claims are an imported cluster's, whose arrival measures nothing.
func (o *Observer) Restoring(restoring bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.restoring = restoring
}

// Freeze stops the log from following the cluster any further.
func (o *Observer) Freeze() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.frozen = true
}

// Emit stamps a record with the time and logs it.
func (o *Observer) Emit(record event.Record) {
	record.At = o.config.Clock.Elapsed()
	o.config.Emit(record)
}

// Find logs a finding, unless the same one has been logged before.
func (o *Observer) Find(kind, message string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.find(event.Finding{Kind: kind, Message: message})
}

func (o *Observer) find(finding event.Finding) {
	if !o.said[finding] {
		o.said[finding] = true
		o.Emit(event.Record{Finding: &finding})
	}
}
