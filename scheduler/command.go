package scheduler

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/validation"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/fleetsim/fleetsim/scheduler/internal/plugins"
)

// ErrConfiguration marks a mistake in the file given to NewCommand's --config.
var ErrConfiguration = errors.New("cannot use the scheduler configuration")

// NewCommand returns the stock kube-scheduler command, with DeviceSlices, DeviceTaints and the plugins
// given to RegisterPlugin there for its configuration to enable. It serves on loopback unless told otherwise.
func NewCommand() *cobra.Command {
	cmd := app.NewSchedulerCommand(func(registry frameworkruntime.Registry) error {
		return registry.Merge(withRegistered(plugins.Registry(nil)))
	})
	bind := cmd.Flags().Lookup("bind-address")
	bind.DefValue = "127.0.0.1"
	_ = bind.Value.Set(bind.DefValue) // It is a valid address.
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		file := cmd.Flag("config").Value.String()
		if file == "" {
			klog.InfoS("No --config enables " + plugins.DeviceSlicesName + ", so this scheduler places pods as upstream's does")
			return nil
		}
		if err := checkDeployed(file, cmd.Flag("kubeconfig").Value.String()); err != nil {
			return fmt.Errorf("%s: %w: %w", file, ErrConfiguration, err)
		}
		return nil
	}
	return cmd
}

func checkDeployed(file, kubeconfigFlag string) error {
	settings, err := options.LoadConfigFromFile(klog.Background(), file)
	if err != nil {
		return err
	}
	if err := validation.ValidateKubeSchedulerConfiguration(settings); err != nil {
		return err
	}
	// Upstream would pass the flag over, and reach for whatever cluster this process runs in.
	if kubeconfigFlag != "" && settings.ClientConnection.Kubeconfig == "" {
		return fmt.Errorf("kube-scheduler ignores --kubeconfig beside --config: add `clientConnection: {kubeconfig: %q}` to the file", kubeconfigFlag)
	}
	if err := plugins.CheckProfiles(settings.Profiles); err != nil {
		return fmt.Errorf("%w, and list the other under plugins.multiPoint.disabled", err)
	}
	return nil
}
