// Package timing measures what each pod create spends in the admission chain, in each plugin and in each
// policy. Upstream's histograms are too coarse for a percentile.
package timing

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/metrics"
)

// Sample is one pod create. The fields are described on apiserver.Admission.
type Sample struct {
	Namespace, Name, GenerateName string
	Owner                         types.UID
	User                          string
	Chain                         time.Duration
	Plugins                       []Plugin
	Policies                      []Policy
	Webhooks                      []Webhook
	Rejection                     string
}

// Plugin is one plugin's share of a sample.
type Plugin struct {
	Name     string
	Duration time.Duration
}

// Policy is one policy's share of a sample.
type Policy struct {
	Name                     string
	Validating               bool
	Duration                 time.Duration
	Evaluations              int
	Matched, Mutated, Denied bool
}

// Record collects a sample. It is locked because a handler that timed out can outlive its response.
type Record struct {
	mu           sync.Mutex
	sample       Sample
	reachedChain bool
}

type recordKey struct{}

// From returns the request's record, or nil if the request is not being timed.
func From(ctx context.Context) *Record {
	record, _ := ctx.Value(recordKey{}).(*Record)
	return record
}

// AddPolicy adds to what the record holds for that policy.
func (r *Record) AddPolicy(more Policy) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.sample.Policies, func(p Policy) bool { return p.Name == more.Name && p.Validating == more.Validating })
	if i < 0 {
		r.sample.Policies = append(r.sample.Policies, more)
		return
	}
	sum := &r.sample.Policies[i]
	sum.Duration += more.Duration
	sum.Evaluations += more.Evaluations
	sum.Matched = sum.Matched || more.Matched
	sum.Mutated = sum.Mutated || more.Mutated
	sum.Denied = sum.Denied || more.Denied
}

// Discount takes time that was spent on measuring, inside that plugin, off the plugin and the chain.
func (r *Record) Discount(plugin string, spent time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.addPlugin(plugin, -spent)
	r.sample.Chain -= spent
}

func (r *Record) addPlugin(name string, elapsed time.Duration) {
	if i := slices.IndexFunc(r.sample.Plugins, func(p Plugin) bool { return p.Name == name }); i >= 0 {
		r.sample.Plugins[i].Duration += elapsed
		return
	}
	r.sample.Plugins = append(r.sample.Plugins, Plugin{Name: name, Duration: elapsed})
}

// finish returns the sample, and whether the request came to admission as a create.
func (r *Record) finish() (Sample, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	sample := r.sample
	r.sample = Sample{}
	return sample, r.reachedChain
}

// TimePlugin is an admission.DecoratorFunc. It sums the plugin's mutating passes and its validating pass.
func TimePlugin(plugin admission.Interface, name string) admission.Interface {
	return metrics.WithMetrics(plugin, func(ctx context.Context, elapsed time.Duration, _ bool, _ admission.Attributes, _ string, _ ...string) {
		r := From(ctx)
		if r == nil {
			return
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.addPlugin(name, elapsed)
	})
}

// TimeChain sums the chain's mutating and validating phases, and notes which pod they were for.
func TimeChain(chain admission.Interface) admission.Interface {
	return metrics.WithMetrics(chain, func(ctx context.Context, elapsed time.Duration, _ bool, request admission.Attributes, _ string, _ ...string) {
		r := From(ctx)
		if r == nil || request.GetOperation() != admission.Create || request.IsDryRun() {
			return
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.reachedChain = true
		r.sample.Chain += elapsed
		r.sample.Namespace, r.sample.User = request.GetNamespace(), request.GetUserInfo().GetName()
		// A generated name is known only by the validating phase.
		if pod, err := meta.Accessor(request.GetObject()); err == nil {
			r.sample.Name, r.sample.GenerateName = pod.GetName(), pod.GetGenerateName()
			if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
				r.sample.Owner = owner.UID
			}
		}
	})
}
