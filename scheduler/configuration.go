package scheduler

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/component-base/featuregate"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/validation"
	intree "k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/fleetsim/fleetsim/scheduler/internal/plugins"
)

// SteppingGates returns the feature gates that a stepped scheduler needs. Only the scheduler reads them.
func SteppingGates() map[string]bool {
	return map[string]bool{string(features.SchedulerAsyncPreemption): false}
}

// UnsupportedGates says which feature gates must be off on this clock, and why.
func UnsupportedGates(stepped bool) map[string]string {
	why := map[string]string{
		string(features.SchedulerAsyncAPICalls): "it hides the scheduler's unfinished writes, so a run could end too soon",
	}
	if stepped {
		why[string(features.SchedulerAsyncPreemption)] = "it evicts while the next pod is being placed, so a virtual run would not repeat"
		why[string(features.WorkloadAwarePreemption)] = "it orders victims by chance, so a virtual run would not repeat"
	}
	return why
}

func checkGates(stepped bool) error {
	why := UnsupportedGates(stepped)
	for _, gate := range slices.Sorted(maps.Keys(why)) {
		if utilfeature.DefaultFeatureGate.Enabled(featuregate.Feature(gate)) {
			return fmt.Errorf("feature gate %s cannot be on: %s; switch it off", gate, why[gate])
		}
	}
	return nil
}

// CheckConfiguration reports what is wrong with a KubeSchedulerConfiguration: unknown fields,
// invalid values, plugins that are not built in, and extenders.
func CheckConfiguration(yaml []byte) error {
	_, err := decode(yaml)
	return err
}

// Unhonoured says, a sentence each, which settings of a valid configuration will have no effect.
func Unhonoured(yaml []byte, stepped bool) ([]string, error) {
	given, err := decode(yaml)
	if err != nil {
		return nil, err
	}
	plain, err := decode(nil)
	if err != nil {
		return nil, err
	}
	var notes []string
	note := func(differs bool, text string) {
		if differs && !slices.Contains(notes, text) {
			notes = append(notes, text)
		}
	}
	note(given.LeaderElection != plain.LeaderElection || given.DelayCacheUntilActive, "leaderElection has no effect: there is one scheduler")
	note(given.ClientConnection != plain.ClientConnection, "clientConnection has no effect: cluster.clientLimits sets the scheduler's request rate")
	note(given.DebuggingConfiguration != plain.DebuggingConfiguration, "the profiling settings have no effect: the scheduler serves no port")
	note(stepped && (given.PodInitialBackoffSeconds != plain.PodInitialBackoffSeconds || given.PodMaxBackoffSeconds != plain.PodMaxBackoffSeconds),
		"the backoff settings have no effect: on the virtual clock a pod is retried as soon as the cluster changes")

	samples := func(percent *int32) bool { return stepped && percent != nil && *percent > 0 && *percent < 100 }
	const sampling = "percentageOfNodesToScore has no effect: the virtual clock scores every node"
	note(samples(given.PercentageOfNodesToScore), sampling)
	for _, profile := range given.Profiles {
		note(samples(profile.PercentageOfNodesToScore), sampling)
		changed := func(plugin string) bool { return !sameArgs(profile, plain.Profiles[0], plugin) }
		note(changed(names.VolumeBinding) && volumeTimeout(profile) != volumeTimeout(plain.Profiles[0]), "bindTimeoutSeconds has no effect: nothing provisions volumes, so there is no wait for one")
		note(stepped && changed(names.DynamicResources), "filterTimeout and bindingTimeout have no effect: the virtual clock has no wall timers")
		note(stepped && changed(names.DefaultPreemption), "the minCandidateNodes settings have no effect: on the virtual clock preemption considers every node")
	}
	return notes, nil
}

func pluginArgs(profile config.KubeSchedulerProfile, plugin string) runtime.Object {
	for _, entry := range profile.PluginConfig {
		if entry.Name == plugin {
			return entry.Args
		}
	}
	return nil
}

func sameArgs(given, plain config.KubeSchedulerProfile, plugin string) bool {
	args := pluginArgs(given, plugin)
	return args == nil || equality.Semantic.DeepEqual(args, pluginArgs(plain, plugin))
}

func volumeTimeout(profile config.KubeSchedulerProfile) int64 {
	if args, ok := pluginArgs(profile, names.VolumeBinding).(*config.VolumeBindingArgs); ok {
		return args.BindTimeoutSeconds
	}
	return 0
}

func decode(yaml []byte) (*config.KubeSchedulerConfiguration, error) {
	if len(bytes.TrimSpace(yaml)) == 0 {
		return latest.Default()
	}
	decoded, kind, err := scheme.Codecs.UniversalDecoder().Decode(yaml, nil, nil)
	if err != nil {
		return nil, fmt.Errorf("not a valid kubescheduler.config.k8s.io/v1 KubeSchedulerConfiguration: %w", err)
	}
	settings, ok := decoded.(*config.KubeSchedulerConfiguration)
	if !ok {
		return nil, fmt.Errorf("the kind is %s; it must be KubeSchedulerConfiguration", kind.Kind)
	}
	settings.APIVersion = kind.GroupVersion().String()
	if len(settings.Extenders) > 0 {
		return nil, errors.New("extenders cannot be used, because the simulator calls no address that a file gives it; remove them")
	}
	if err := validation.ValidateKubeSchedulerConfiguration(settings); err != nil {
		return nil, err
	}
	return settings, checkPluginNames(settings)
}

func checkPluginNames(settings *config.KubeSchedulerConfiguration) error {
	builtIn := withRegistered(intree.NewInTreeRegistry())
	for _, profile := range settings.Profiles {
		var named []string
		for _, set := range pluginSets(profile.Plugins) {
			for _, plugin := range slices.Concat(set.Enabled, set.Disabled) {
				named = append(named, plugin.Name)
			}
		}
		for _, entry := range profile.PluginConfig {
			named = append(named, entry.Name)
		}
		for _, name := range named {
			switch {
			case name == plugins.DeviceSlicesName || name == plugins.DeviceTaintsName:
				return fmt.Errorf("profile %s names the plugin %s; remove it and choose scheduler.profile, which puts it in the place of %s", profile.SchedulerName, name, names.DynamicResources)
			case name != "*" && builtIn[name] == nil:
				return fmt.Errorf("profile %s names the plugin %q, which kube-scheduler does not have; if it is your own, register it with simtest.Main, or else choose from %v", profile.SchedulerName, name, slices.Sorted(maps.Keys(builtIn)))
			}
		}
	}
	return nil
}

func pluginSets(p *config.Plugins) []*config.PluginSet {
	return []*config.PluginSet{
		&p.PreEnqueue, &p.QueueSort, &p.PreFilter, &p.Filter, &p.PostFilter, &p.PreScore, &p.Score, &p.Reserve,
		&p.Permit, &p.PreBind, &p.Bind, &p.PostBind, &p.MultiPoint, &p.PlacementGenerate, &p.PlacementScore,
	}
}

// runningProfiles returns copies of the configured profiles, with the device plugins that were chosen.
func runningProfiles(settings *config.KubeSchedulerConfiguration, chosen Profile, stepped bool) ([]config.KubeSchedulerProfile, error) {
	profiles := settings.DeepCopy().Profiles
	for i := range profiles {
		// No provisioner runs, so the wait could only end in its timeout, ten minutes later.
		if args, ok := pluginArgs(profiles[i], names.VolumeBinding).(*config.VolumeBindingArgs); ok {
			args.BindTimeoutSeconds = 0
		}
		if args, ok := pluginArgs(profiles[i], names.DynamicResources).(*config.DynamicResourcesArgs); ok && stepped {
			removeWallTimers(args)
		}
		if err := plugins.Configure(&profiles[i], plugins.Profile(chosen)); err != nil {
			return nil, fmt.Errorf("scheduler profile %s: %w", profiles[i].SchedulerName, err)
		}
	}
	return profiles, plugins.CheckProfiles(profiles)
}

// removeWallTimers leaves alone a timeout that is nil, as it must be while its gate is off.
func removeWallTimers(args *config.DynamicResourcesArgs) {
	if args.FilterTimeout != nil {
		args.FilterTimeout = &metav1.Duration{}
	}
	if args.BindingTimeout != nil {
		args.BindingTimeout = &metav1.Duration{Duration: 365 * 24 * time.Hour}
	}
}
