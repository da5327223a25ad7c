package controllers

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/controller/devicetainteviction"
	"k8s.io/kubernetes/pkg/controller/namespace"
	"k8s.io/kubernetes/pkg/controller/nodelifecycle"
	"k8s.io/kubernetes/pkg/controller/resourceclaim"
	"k8s.io/kubernetes/pkg/controller/scheduling/podgroupprotection"
	"k8s.io/kubernetes/pkg/controller/serviceaccount"
	"k8s.io/kubernetes/pkg/controller/tainteviction"
	"k8s.io/kubernetes/pkg/features"

	"github.com/fleetsim/fleetsim/sim/internal/models"
)

const deviceTaintEviction = "device-taint-eviction-controller"

func (s *Set) clusterControllers() []builder {
	return []builder{
		{"service-account-controller", true, s.serviceAccounts},
		{"node-controller", true, s.nodeLifecycle},
		{"node-controller", s.NodeTaints && !s.Virtual, s.nodeTaintEviction},
		{"namespace-controller", s.Uses("", "Namespace") && !s.Virtual, s.namespaces},
		{"resource-claim-controller", s.DRA && !s.Restores, s.resourceClaims},
		{deviceTaintEviction, s.DRA && s.DeviceTaints && enabled(features.DRADeviceTaints), s.deviceTaintEviction},
		{"podgroup-protection-controller", enabled(features.GenericWorkload), s.podGroupProtection},
	}
}

func (s *Set) serviceAccounts(ctx context.Context, c controller) error {
	core := c.informers.Core().V1()
	accounts, err := serviceaccount.NewServiceAccountsController(klog.FromContext(ctx), core.ServiceAccounts(), core.Namespaces(),
		c.client, serviceaccount.DefaultServiceAccountsControllerOptions())
	s.runWorkers(accounts.Run, 1)
	return err
}

// nodeLifecycle always runs, for the NoSchedule taints that follow a node's conditions.
func (s *Set) nodeLifecycle(ctx context.Context, c controller) error {
	timing := s.NodeTiming
	if !s.Heartbeats {
		const never = 100 * 365 * 24 * time.Hour
		timing.MonitorPeriod, timing.GracePeriod = never, never
	}
	const startupGracePeriod = time.Minute
	perSecond := func(interval time.Duration) float32 { return float32(1 / interval.Seconds()) }
	core := c.informers.Core().V1()
	lifecycle, err := nodelifecycle.NewNodeLifecycleController(ctx, c.informers.Coordination().V1().Leases(), core.Pods(), core.Nodes(),
		c.informers.Apps().V1().DaemonSets(), c.client, timing.MonitorPeriod, startupGracePeriod, timing.GracePeriod,
		perSecond(timing.TaintInterval), perSecond(timing.SlowTaintInterval), int32(timing.LargeZone), timing.UnhealthyShare)
	s.run(lifecycle.Run)
	return err
}

func (s *Set) nodeTaintEviction(ctx context.Context, c controller) error {
	core := c.informers.Core().V1()
	eviction, err := tainteviction.New(ctx, c.client, core.Pods(), core.Nodes(), "taint-eviction-controller")
	s.run(eviction.Run)
	return err
}

func (s *Set) namespaces(ctx context.Context, c controller) error {
	client, err := metadata.NewForConfig(c.config)
	if err != nil {
		return err
	}
	s.runWorkers(namespace.NewNamespaceController(ctx, c.client, client, c.client.Discovery().ServerPreferredNamespacedResources,
		c.informers.Core().V1().Namespaces(), 0, corev1.FinalizerKubernetes).Run, 10)
	return nil
}

func (s *Set) resourceClaims(ctx context.Context, c controller) error {
	if s.Shortcuts {
		c.client = claimStatusClient{c.client, c.informers.Core().V1().Pods().Lister()}
	}
	resource := c.informers.Resource().V1()
	claims, err := resourceclaim.NewController(klog.FromContext(ctx), resourceclaim.Features{
		AdminAccess:            enabled(features.DRAAdminAccess),
		PrioritizedList:        enabled(features.DRAPrioritizedList),
		WorkloadResourceClaims: enabled(features.DRAWorkloadResourceClaims),
	}, c.client, finishedAsDeleted{c.informers.Core().V1().Pods()}, c.informers.Scheduling().V1alpha2().PodGroups(), resource.ResourceClaims(), resource.ResourceClaimTemplates())
	s.runWorkers(claims.Run, 50)
	return err
}

func (s *Set) deviceTaintEviction(_ context.Context, c controller) error {
	if s.Virtual {
		c.informers = s.Ledger.Informers(s.Informers, deviceTaintEviction, models.WithoutTolerationSeconds)
	}
	resource := c.informers.Resource().V1()
	eviction := devicetainteviction.New(c.client, c.informers.Core().V1().Pods(), resource.ResourceClaims(), resource.ResourceSlices(),
		c.informers.Resource().V1beta2().DeviceTaintRules(), resource.DeviceClasses(), deviceTaintEviction, enabled(features.DRAWorkloadResourceClaims))
	s.run(func(ctx context.Context) {
		if err := eviction.Run(ctx, 8); err != nil {
			s.Ledger.Fail(fmt.Errorf("%s: %w", deviceTaintEviction, err))
		}
	})
	// Its handler for slices is the last that it adds.
	s.ready = append(s.ready, func() bool { return s.Ledger.Reads(deviceTaintEviction, resourcev1.Resource("resourceslices")) })
	return nil
}

func (s *Set) podGroupProtection(ctx context.Context, c controller) error {
	protection, err := podgroupprotection.NewPodGroupProtectionController(klog.FromContext(ctx),
		c.informers.Scheduling().V1alpha2().PodGroups(), c.informers.Core().V1().Pods(), c.client)
	s.runWorkers(protection.Run, 1)
	return err
}
