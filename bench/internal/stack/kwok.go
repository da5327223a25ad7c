package stack

import (
	"context"
	"errors"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	nodefast "sigs.k8s.io/kwok/kustomize/stage/node/fast"
	heartbeat "sigs.k8s.io/kwok/kustomize/stage/node/heartbeat-with-lease"
	podfast "sigs.k8s.io/kwok/kustomize/stage/pod/fast"
	configv1alpha1 "sigs.k8s.io/kwok/pkg/apis/config/v1alpha1"
	"sigs.k8s.io/kwok/pkg/apis/internalversion"
	"sigs.k8s.io/kwok/pkg/apis/v1alpha1"
	"sigs.k8s.io/kwok/pkg/kwok/controllers"
	"sigs.k8s.io/kwok/pkg/utils/client"
	"sigs.k8s.io/yaml"
)

// runKWOK starts the controller of `kwok --manage-all-nodes` with its default options
// (kwok/pkg/kwok/cmd/root.go). It leaves out the server for logs and exec, which no benchmark uses.
func runKWOK(ctx context.Context, kubeconfig string) error {
	var defaults configv1alpha1.KwokConfiguration
	configv1alpha1.SetObjectDefaults_KwokConfiguration(&defaults)
	options := defaults.Options
	config := controllers.Config{
		Clock: clock.RealClock{}, ManageAllNodes: true, CIDR: options.CIDR, NodeIP: loopback, NodeName: "localhost",
		NodeLeaseDurationSeconds:        uint(leaseDuration.Seconds()),
		NodeLeaseParallelism:            options.NodeLeaseParallelism,
		NodePlayStageParallelism:        options.NodePlayStageParallelism,
		PodPlayStageParallelism:         options.PodPlayStageParallelism,
		PodsOnNodeSyncParallelism:       options.PodsOnNodeSyncParallelism,
		EnablePodsOnNodeSyncListPager:   *options.EnablePodsOnNodeSyncListPager,
		EnablePodsOnNodeSyncStreamWatch: *options.EnablePodsOnNodeSyncStreamWatch,
	}
	var idErr, stagesErr error
	config.ID, idErr = controllers.Identity()
	config.LocalStages, stagesErr = stockStages()
	if err := errors.Join(idErr, stagesErr, connectKWOK(&config, kubeconfig)); err != nil {
		return err
	}
	controller, err := controllers.NewController(config)
	if err != nil {
		return err
	}
	if err := controller.Start(ctx); err != nil {
		return err
	}
	<-ctx.Done()
	return ctx.Err()
}

func connectKWOK(config *controllers.Config, kubeconfig string) error {
	clients, err := client.NewClientset("", kubeconfig)
	if err != nil {
		return err
	}
	restConfig, err := clients.ToRESTConfig()
	if err != nil {
		return err
	}
	var errs [4]error
	config.DynamicClient, errs[0] = clients.ToDynamicClient()
	config.RESTMapper, errs[1] = clients.ToRESTMapper()
	config.RESTClient, errs[2] = rest.RESTClientFor(restConfig)
	config.TypedClient, errs[3] = kubernetes.NewForConfig(restConfig)
	config.ImpersonatingDynamicClient, config.ImpersonatingTypedClient = clients.ToImpersonatingDynamicClient(), clients.ToImpersonatingTypedClient()
	return errors.Join(errs[:]...)
}

// stockStages are the ones that kwokctl installs by default.
func stockStages() (map[internalversion.StageResourceRef][]*internalversion.Stage, error) {
	stages := map[internalversion.StageResourceRef][]*internalversion.Stage{}
	for _, text := range []string{
		nodefast.DefaultNodeInit, heartbeat.DefaultNodeHeartbeatWithLease,
		podfast.DefaultPodReady, podfast.DefaultPodComplete, podfast.DefaultPodDelete,
	} {
		var written v1alpha1.Stage
		if err := yaml.Unmarshal([]byte(text), &written); err != nil {
			return nil, err
		}
		stage, err := internalversion.ConvertToInternalStage(&written)
		if err != nil {
			return nil, err
		}
		stages[stage.Spec.ResourceRef] = append(stages[stage.Spec.ResourceRef], stage)
	}
	return stages, nil
}
