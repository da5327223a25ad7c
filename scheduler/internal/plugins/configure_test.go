package plugins_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/fleetsim/fleetsim/scheduler/internal/plugins"
	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/deviceslices"
)

func decodeProfile(t *testing.T, profile string) *config.KubeSchedulerProfile {
	text := fmt.Sprintf("{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, profiles: [{%s}]}", profile)
	decoded, _, err := scheme.Codecs.UniversalDecoder().Decode([]byte("---\n"+text), nil, nil)
	require.NoError(t, err)
	return &decoded.(*config.KubeSchedulerConfiguration).Profiles[0]
}

func TestConfigure(t *testing.T) {
	const (
		taints = plugins.DeviceTaintsName + ":2"
		next   = names.DefaultPreemption + ":0"
	)
	for _, test := range []struct {
		name, given string
		profile     plugins.Profile
		want        []string // the device plugins and DefaultPreemption, in order, with weights
		wantTimeout time.Duration
		wantError   string
	}{
		{name: "stock is left alone", profile: plugins.Stock, want: []string{"DynamicResources:2", next}},
		{name: "indexed takes upstream's place, weight and timeout", profile: plugins.Indexed, want: []string{taints, "DeviceSlices:2", next}, wantTimeout: 10 * time.Second},
		{name: "packed weighs less than a pod's preferences", profile: plugins.Packed, want: []string{taints, "DeviceSlices:1", next}, wantTimeout: 10 * time.Second},
		{name: "a user's weight and a timeout of zero carry over", profile: plugins.Indexed,
			given: "plugins: {multiPoint: {enabled: [{name: DynamicResources, weight: 7}]}}, pluginConfig: [{name: DynamicResources, args: {filterTimeout: 0s}}]",
			want:  []string{taints, "DeviceSlices:7", next}},
		{name: "a profile that names DeviceSlices keeps its place, weight and args", profile: plugins.Packed,
			given: "plugins: {multiPoint: {enabled: [{name: DeviceSlices, weight: 5}]}}, pluginConfig: [{name: DeviceSlices, args: {filterTimeout: 3s}}]",
			want:  []string{next, taints, "DeviceSlices:5"}, wantTimeout: 3 * time.Second},
		{name: "DeviceTaints can be disabled", profile: plugins.Indexed, given: "plugins: {multiPoint: {disabled: [{name: DeviceTaints}]}}",
			want: []string{"DeviceSlices:2", next}, wantTimeout: 10 * time.Second},
		{name: "disabling DeviceSlices keeps upstream's plugin", profile: plugins.Indexed, given: "plugins: {multiPoint: {disabled: [{name: DeviceSlices}]}}",
			want: []string{"DynamicResources:2", next}},
		{name: "disabling DynamicResources leaves no device plugin", profile: plugins.Indexed, given: "plugins: {multiPoint: {disabled: [{name: DynamicResources}]}}",
			want: []string{next}},
		{name: "packed cannot do without the plugin", profile: plugins.Packed, given: "plugins: {multiPoint: {disabled: [{name: DynamicResources}]}}",
			wantError: "disables one of them"},
		{name: "a misspelt arg is refused", profile: plugins.Indexed, given: "pluginConfig: [{name: DeviceSlices, args: {mod: packed}}]", wantError: `unknown field "mod"`},
		{name: "a mode that contradicts the profile is refused", profile: plugins.Indexed, given: "pluginConfig: [{name: DeviceSlices, args: {mode: packed}}]",
			wantError: "make the two agree"},
		{name: "an unknown profile is refused", profile: "tight", wantError: "use stock, indexed or packed"},
	} {
		t.Run(test.name, func(t *testing.T) {
			profile := decodeProfile(t, test.given)
			err := plugins.Configure(profile, test.profile)
			if test.wantError != "" {
				require.ErrorContains(t, err, test.wantError)
				return
			}
			require.NoError(t, err)
			var got []string
			for _, p := range profile.Plugins.MultiPoint.Enabled {
				if slices.Contains([]string{plugins.DeviceSlicesName, plugins.DeviceTaintsName, names.DynamicResources, names.DefaultPreemption}, p.Name) {
					got = append(got, fmt.Sprint(p.Name, ":", p.Weight))
				}
			}
			assert.Equal(t, test.want, got)
			assert.Equal(t, test.profile == plugins.Packed, slices.Contains(profile.Plugins.Score.Disabled, config.Plugin{Name: names.NodeResourcesFit}))
			timeout := time.Duration(0)
			for _, c := range profile.PluginConfig {
				if c.Name == plugins.DeviceSlicesName {
					args, err := deviceslices.DecodeArgs(c.Args)
					require.NoError(t, err)
					assert.EqualValues(t, test.profile, args.Mode)
					timeout = args.FilterTimeout.Duration
				}
			}
			assert.Equal(t, test.wantTimeout, timeout)
		})
	}
}

func TestCheckProfilesRefusesBothAllocatorsInOneScheduler(t *testing.T) {
	stock, indexed, packed := decodeProfile(t, ""), decodeProfile(t, ""), decodeProfile(t, "")
	require.NoError(t, plugins.Configure(indexed, plugins.Indexed))
	require.NoError(t, plugins.Configure(packed, plugins.Packed))
	assert.NoError(t, plugins.CheckProfiles([]config.KubeSchedulerProfile{*indexed, *packed}))
	assert.ErrorContains(t, plugins.CheckProfiles([]config.KubeSchedulerProfile{*indexed, *stock}), "could allocate a device twice")
}
