package plugins

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/deviceslices"
)

// Profile is one of the three ways to schedule.
type Profile string

const (
	Stock   Profile = "stock"
	Indexed Profile = "indexed"
	Packed  Profile = "packed"
)

// With these weights, a pod's own preferences (2 and 3 by default) outweigh packing, and so does steering by taints.
const (
	packingWeight  = 1
	steeringWeight = 2
)

// Configure edits a defaulted profile so that it schedules as p says. DeviceSlices takes the place, weight
// and args of DynamicResources. Whatever the profile already says of our plugins stands.
func Configure(profile *config.KubeSchedulerProfile, p Profile) error {
	if p != Stock && p != Indexed && p != Packed {
		return fmt.Errorf("scheduler profile %q is unknown: use %s, %s or %s", p, Stock, Indexed, Packed)
	}
	if profile.Plugins == nil {
		return fmt.Errorf("scheduler profile %s has no plugins: apply the defaults first", profile.SchedulerName)
	}
	multi := &profile.Plugins.MultiPoint
	named := enables(profile, DeviceSlicesName)
	if !named {
		hasDRA := utilfeature.DefaultFeatureGate.Enabled(features.DynamicResourceAllocation)
		refused := has(multi.Disabled, DeviceSlicesName) || hasDRA && !enables(profile, names.DynamicResources)
		if p == Packed && refused {
			return fmt.Errorf("the %s profile needs %s in place of %s, and the configuration of %s disables one of them: enable it, or use another profile",
				Packed, DeviceSlicesName, names.DynamicResources, profile.SchedulerName)
		}
		if p == Stock || refused || p == Indexed && !hasDRA {
			return nil
		}
	}
	args, err := argsOf(profile, p)
	if err != nil {
		return err
	}
	weighted := slices.ContainsFunc(multi.Enabled, func(e config.Plugin) bool { return e.Name == DeviceSlicesName && e.Weight != 0 })
	for _, set := range pluginSets(profile.Plugins) {
		replaceUpstream(set)
	}
	if !enables(profile, DeviceSlicesName) {
		multi.Enabled = append(multi.Enabled, config.Plugin{Name: DeviceSlicesName})
	}
	if i := position(multi.Enabled, DeviceSlicesName); i >= 0 {
		if args.Mode == deviceslices.Packed && !weighted {
			multi.Enabled[i].Weight = packingWeight
		}
		if !enables(profile, DeviceTaintsName) && !has(multi.Disabled, DeviceTaintsName) &&
			utilfeature.DefaultFeatureGate.Enabled(features.DynamicResourceAllocation) {
			multi.Enabled = slices.Insert(multi.Enabled, i, config.Plugin{Name: DeviceTaintsName, Weight: steeringWeight})
		}
	}
	if args.Mode == deviceslices.Packed {
		stopSpreading(profile)
	}
	return setArgs(profile, args)
}

// CheckProfiles refuses configured profiles that could give one device to two pods. Within one scheduler,
// DeviceSlices does not see what DynamicResources has reserved until that is written.
func CheckProfiles(profiles []config.KubeSchedulerProfile) error {
	using := func(name string) int {
		return slices.IndexFunc(profiles, func(p config.KubeSchedulerProfile) bool { return p.Plugins != nil && enables(&p, name) })
	}
	if ours, theirs := using(DeviceSlicesName), using(names.DynamicResources); ours >= 0 && theirs >= 0 {
		return fmt.Errorf("profile %s enables %s and profile %s enables %s, which could allocate a device twice: use the same one in every profile",
			profiles[ours].SchedulerName, DeviceSlicesName, profiles[theirs].SchedulerName, names.DynamicResources)
	}
	return nil
}

// replaceUpstream renames DynamicResources at one extension point, or drops it if DeviceSlices is there already.
func replaceUpstream(set *config.PluginSet) {
	set.Enabled = slices.Clone(set.Enabled)
	if i := position(set.Enabled, names.DynamicResources); i >= 0 {
		replacement := config.Plugin{Name: DeviceSlicesName, Weight: set.Enabled[i].Weight}
		if j := position(set.Enabled, DeviceSlicesName); j >= 0 {
			set.Enabled[j].Weight = cmp.Or(set.Enabled[j].Weight, replacement.Weight)
			set.Enabled = slices.Delete(set.Enabled, i, i+1)
		} else {
			set.Enabled[i] = replacement
		}
	}
	if has(set.Disabled, names.DynamicResources) && !has(set.Disabled, DeviceSlicesName) && !has(set.Enabled, DeviceSlicesName) {
		set.Disabled = append(slices.Clip(set.Disabled), config.Plugin{Name: DeviceSlicesName})
	}
}

// stopSpreading turns off the default scores that pull pods apart. A score plugin that the profile enables by name stays.
func stopSpreading(profile *config.KubeSchedulerProfile) {
	plugins := profile.Plugins
	for _, name := range []string{names.NodeResourcesFit, names.NodeResourcesBalancedAllocation} {
		if has(plugins.Score.Enabled, name) {
			continue
		}
		for _, set := range []*config.PluginSet{&plugins.PreScore, &plugins.Score} {
			if !has(set.Disabled, name) {
				set.Disabled = append(slices.Clip(set.Disabled), config.Plugin{Name: name})
			}
		}
	}
	for i, c := range profile.PluginConfig {
		if args, ok := c.Args.(*config.PodTopologySpreadArgs); ok && args.DefaultingType == config.SystemDefaulting {
			profile.PluginConfig[i].Args = &config.PodTopologySpreadArgs{TypeMeta: args.TypeMeta, DefaultingType: config.ListDefaulting}
		}
	}
}

// argsOf fills the gaps in the profile's args for DeviceSlices from p and from those for DynamicResources.
func argsOf(profile *config.KubeSchedulerProfile, p Profile) (deviceslices.Args, error) {
	var own runtime.Object
	upstream := &config.DynamicResourcesArgs{}
	for _, c := range profile.PluginConfig {
		if c.Name == DeviceSlicesName {
			own = c.Args
		} else if args, ok := c.Args.(*config.DynamicResourcesArgs); ok {
			upstream = args
		}
	}
	args, err := deviceslices.DecodeArgs(own)
	if args.Mode == "" {
		args.Mode = deviceslices.Indexed
		if p == Packed {
			args.Mode = deviceslices.Packed
		}
	} else if err == nil && p != Stock && string(args.Mode) != string(p) {
		// Results name the profile, so it must be the one that ran.
		err = fmt.Errorf("args of %s say mode %s, but the profile is %s: remove the mode, or make the two agree", DeviceSlicesName, args.Mode, p)
	}
	args.FilterTimeout = cmp.Or(args.FilterTimeout, upstream.FilterTimeout)
	args.BindingTimeout = cmp.Or(args.BindingTimeout, upstream.BindingTimeout)
	return args, err
}

func setArgs(profile *config.KubeSchedulerProfile, args deviceslices.Args) error {
	raw, err := json.Marshal(args)
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(slices.Clone(profile.PluginConfig), func(c config.PluginConfig) bool { return c.Name == DeviceSlicesName })
	profile.PluginConfig = append(others, config.PluginConfig{
		Name: DeviceSlicesName,
		Args: &runtime.Unknown{Raw: raw, ContentType: runtime.ContentTypeJSON},
	})
	return nil
}

func pluginSets(p *config.Plugins) []*config.PluginSet {
	return []*config.PluginSet{&p.MultiPoint, &p.PreEnqueue, &p.PreFilter, &p.Filter, &p.PostFilter, &p.PreScore, &p.Score, &p.Reserve, &p.PreBind}
}

func enables(profile *config.KubeSchedulerProfile, name string) bool {
	return slices.Contains(profile.Plugins.Names(), name) || has(profile.Plugins.MultiPoint.Enabled, name)
}

func has(plugins []config.Plugin, name string) bool { return position(plugins, name) >= 0 }

func position(plugins []config.Plugin, name string) int {
	return slices.IndexFunc(plugins, func(p config.Plugin) bool { return p.Name == name })
}
