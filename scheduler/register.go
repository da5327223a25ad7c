package scheduler

import (
	"fmt"
	"maps"
	"sync"

	intree "k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/fleetsim/fleetsim/scheduler/internal/plugins"
)

// PluginFactory makes a scheduler plugin, as for kube-scheduler's app.WithPlugin.
type PluginFactory = frameworkruntime.PluginFactory

// registered holds the callers' own plugins. Like feature gates, they belong to the process.
var registered = struct {
	sync.Mutex
	factories frameworkruntime.Registry
}{factories: frameworkruntime.Registry{}}

// RegisterPlugin lets configurations enable a plugin of the caller's, in every scheduler that this
// process makes from now on. The factory is called twice for each profile: the second copy only
// filters nodes, to explain pending pods.
func RegisterPlugin(name string, factory PluginFactory) error {
	switch {
	case name == "" || factory == nil:
		return fmt.Errorf("scheduler plugin %q needs both a name and a factory", name)
	case intree.NewInTreeRegistry()[name] != nil || plugins.Registry(nil)[name] != nil:
		return fmt.Errorf("scheduler plugin %q is built in; choose another name", name)
	}
	registered.Lock()
	defer registered.Unlock()
	return registered.factories.Register(name, factory)
}

// withRegistered adds the callers' plugins to a registry.
func withRegistered(registry frameworkruntime.Registry) frameworkruntime.Registry {
	registered.Lock()
	defer registered.Unlock()
	maps.Copy(registry, registered.factories)
	return registry
}
