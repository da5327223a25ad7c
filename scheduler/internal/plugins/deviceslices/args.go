package deviceslices

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	configdefaults "k8s.io/kubernetes/pkg/scheduler/apis/config/v1"
	"sigs.k8s.io/yaml"
)

// Mode says whether the plugin keeps upstream's choices or makes its own.
type Mode string

const (
	Indexed Mode = "indexed"
	Packed  Mode = "packed"
)

// Args are the plugin's args in a KubeSchedulerConfiguration. The timeouts are those of DynamicResourcesArgs.
type Args struct {
	Mode           Mode             `json:"mode,omitempty"`
	FilterTimeout  *metav1.Duration `json:"filterTimeout,omitempty"`
	BindingTimeout *metav1.Duration `json:"bindingTimeout,omitempty"`
}

// DecodeArgs reads args strictly. It leaves out what they leave out.
func DecodeArgs(object runtime.Object) (Args, error) {
	var args Args
	if object == nil {
		return args, nil
	}
	raw, ok := object.(*runtime.Unknown)
	if !ok {
		return args, fmt.Errorf("args of %s are a %T: leave out their apiVersion and kind", Name, object)
	}
	if err := yaml.UnmarshalStrict(raw.Raw, &args); err != nil {
		return args, fmt.Errorf("args of %s: %w: the keys are mode, filterTimeout and bindingTimeout", Name, err)
	}
	if args.Mode != "" && args.Mode != Indexed && args.Mode != Packed {
		return args, fmt.Errorf("args of %s: mode %q is unknown: use %s or %s", Name, args.Mode, Indexed, Packed)
	}
	return args, nil
}

func (a Args) upstream() *config.DynamicResourcesArgs {
	defaulted := configv1.DynamicResourcesArgs{FilterTimeout: a.FilterTimeout, BindingTimeout: a.BindingTimeout}
	configdefaults.SetDefaults_DynamicResourcesArgs(&defaulted)
	return &config.DynamicResourcesArgs{FilterTimeout: defaulted.FilterTimeout, BindingTimeout: defaulted.BindingTimeout}
}
