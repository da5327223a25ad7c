// Package queuewatch reports the comings and goings of every named client-go work queue.
//
// client-go keeps the first metrics provider that it is given, and the API server's imports offer
// one from an init function (component-base/metrics/prometheus/workqueue). Go initialises packages
// in import-path order once their imports are ready, so this one wins as long as it imports
// nothing but workqueue and its path sorts before k8s.io.
package queuewatch

import (
	"sync/atomic"

	"k8s.io/client-go/util/workqueue"
)

// Listener is told about one queue.
type Listener interface {
	Added()
	Done()
	// Delayed is called when an item is put off, which hides it until it is added again.
	Delayed()
}

var listenerFor atomic.Pointer[func(queue string) Listener]

func init() { workqueue.SetProvider(provider{}) }

// Watch has the queues made from now on report to the listener that choose gives for their name.
func Watch(choose func(queue string) Listener) { listenerFor.Store(&choose) }

type provider struct{}

func (provider) NewAddsMetric(name string) workqueue.CounterMetric {
	return report(name, Listener.Added)
}

func (provider) NewWorkDurationMetric(name string) workqueue.HistogramMetric {
	return report(name, Listener.Done)
}

func (provider) NewRetriesMetric(name string) workqueue.CounterMetric {
	return report(name, Listener.Delayed)
}

func (provider) NewDepthMetric(string) workqueue.GaugeMetric       { return unused }
func (provider) NewLatencyMetric(string) workqueue.HistogramMetric { return unused }
func (provider) NewUnfinishedWorkSecondsMetric(string) workqueue.SettableGaugeMetric {
	return unused
}

func (provider) NewLongestRunningProcessorSecondsMetric(string) workqueue.SettableGaugeMetric {
	return unused
}

func report(queue string, tell func(Listener)) metric {
	choose := listenerFor.Load()
	if choose == nil {
		return unused
	}
	listener := (*choose)(queue)
	return func() { tell(listener) }
}

// metric turns any update into a call.
type metric func()

var unused metric = func() {}

func (m metric) Inc()            { m() }
func (m metric) Dec()            { m() }
func (m metric) Set(float64)     { m() }
func (m metric) Observe(float64) { m() }
