package scheduler

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/fleetsim/fleetsim/scheduler/internal/plugins"
	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/deviceslices"
)

func TestExampleConfigurationsAreTheSimulatedProfiles(t *testing.T) {
	for _, name := range []plugins.Profile{plugins.Indexed, plugins.Packed} {
		t.Run(string(name), func(t *testing.T) {
			file := "../fixtures/scheduler/" + string(name) + ".yaml"
			require.NoError(t, checkDeployed(file, ""))
			assert.ErrorContains(t, checkDeployed(file, "ignored"), "clientConnection")
			example, err := options.LoadConfigFromFile(klog.Background(), file)
			require.NoError(t, err)
			simulated, err := latest.Default()
			require.NoError(t, err)
			want, got := simulated.Profiles[0], example.Profiles[0]
			require.NoError(t, plugins.Configure(&want, name))

			assert.ElementsMatch(t, want.Plugins.MultiPoint.Enabled, got.Plugins.MultiPoint.Enabled)
			assert.ElementsMatch(t, want.Plugins.Score.Disabled, got.Plugins.Score.Disabled)
			spreading := func(profile config.KubeSchedulerProfile) config.PodTopologySpreadConstraintsDefaulting {
				return pluginArgs(profile, names.PodTopologySpread).(*config.PodTopologySpreadArgs).DefaultingType
			}
			assert.Equal(t, spreading(want), spreading(got))
			args, err := deviceslices.DecodeArgs(pluginArgs(got, plugins.DeviceSlicesName))
			require.NoError(t, err)
			assert.EqualValues(t, name, args.Mode)
		})
	}
}
