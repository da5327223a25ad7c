// Package plugins registers the DeviceSlices and DeviceTaints plugins, and puts them in a scheduler profile.
package plugins

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/deviceslices"
	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/devicetaints"
)

// The plugins' names in a scheduler configuration.
const (
	DeviceSlicesName = deviceslices.Name
	DeviceTaintsName = devicetaints.Name
)

type (
	// Counters counts the plugins' work. The zero value is ready, and it is safe for concurrent use.
	Counters = deviceslices.Counters
	// Stats is a reading of Counters.
	Stats = deviceslices.Stats
)

// Registry returns the plugins' factories. The plugins take their mode from their args. Counters may be nil.
func Registry(counters *Counters) frameworkruntime.Registry {
	if counters == nil {
		counters = &Counters{}
	}
	var mutex sync.Mutex
	schedulers := map[fwk.SharedDRAManager]*deviceslices.Shared{}
	sharedFor := func(h fwk.Handle) (*deviceslices.Shared, error) {
		mutex.Lock()
		defer mutex.Unlock()
		if shared := schedulers[h.SharedDRAManager()]; shared != nil {
			return shared, nil
		}
		shared, err := deviceslices.NewShared(h)
		if err == nil {
			schedulers[h.SharedDRAManager()] = shared
		}
		return shared, err
	}
	return frameworkruntime.Registry{
		DeviceSlicesName: func(ctx context.Context, args runtime.Object, h fwk.Handle) (fwk.Plugin, error) {
			shared, err := sharedFor(h)
			if err != nil {
				return nil, err
			}
			return deviceslices.New(ctx, args, h, shared, counters)
		},
		DeviceTaintsName: func(_ context.Context, args runtime.Object, h fwk.Handle) (fwk.Plugin, error) {
			if args != nil {
				return nil, fmt.Errorf("%s has no args: it follows the mode of %s", DeviceTaintsName, DeviceSlicesName)
			}
			shared, err := sharedFor(h)
			if err != nil {
				return nil, err
			}
			return devicetaints.New(shared.Index()), nil
		},
	}
}
