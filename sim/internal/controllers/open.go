package controllers

import (
	"context"
	"time"

	extensionsscheme "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/scheme"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/cel/openapi/resolver"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/restmapper"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/controller/certificates/rootcacertpublisher"
	"k8s.io/kubernetes/pkg/controller/clusterroleaggregation"
	"k8s.io/kubernetes/pkg/controller/cronjob"
	"k8s.io/kubernetes/pkg/controller/endpoint"
	"k8s.io/kubernetes/pkg/controller/endpointslice"
	"k8s.io/kubernetes/pkg/controller/podgc"
	"k8s.io/kubernetes/pkg/controller/replication"
	"k8s.io/kubernetes/pkg/controller/resourcepoolstatusrequest"
	"k8s.io/kubernetes/pkg/controller/ttlafterfinished"
	"k8s.io/kubernetes/pkg/controller/validatingadmissionpolicystatus"
	"k8s.io/kubernetes/pkg/controller/volume/ephemeral"
	"k8s.io/kubernetes/pkg/controller/volume/persistentvolume"
	"k8s.io/kubernetes/pkg/controller/volume/pvcprotection"
	"k8s.io/kubernetes/pkg/controller/volume/pvprotection"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/generated/openapi"
)

// discoveryPeriod is how often to look for new kinds of resources. kube-controller-manager takes 30 s,
// which every test of an operator would have to wait out.
const discoveryPeriod = 5 * time.Second

// TracksVolumeUse says whether claims get the condition Unused, for which the volume controllers run.
func TracksVolumeUse() bool { return enabled(features.PersistentVolumeClaimUnusedSinceTime) }

// openControllers are those that charts and operators count on. A replay needs at most those for volumes.
func (s *Set) openControllers() []builder {
	volumes := s.Open || s.Volumes || TracksVolumeUse()
	return []builder{
		{"clusterrole-aggregation-controller", s.Open, s.roleAggregation},
		{"root-ca-cert-publisher", s.Open, s.rootCertificates},
		{"validatingadmissionpolicy-status-controller", s.Open, s.policyStatus},
		{"replication-controller", s.Open, s.replicationControllers},
		{"cronjob-controller", s.Open, s.cronJobs},
		{"ttl-after-finished-controller", s.Open, s.finishedJobs},
		{"pod-garbage-collector", s.Open, s.orphanedPods},
		{"endpoint-controller", s.Open, s.endpoints},
		{"endpointslice-controller", s.Open, s.endpointSlices},
		{"persistent-volume-binder", volumes, s.volumeBinder},
		{"ephemeral-volume-controller", volumes, s.ephemeralVolumes},
		{"pvc-protection-controller", volumes, s.volumeClaimProtection},
		{"pv-protection-controller", volumes, s.volumeProtection},
		{"resourcepoolstatusrequest-controller", s.Open && s.DRA && enabled(features.DRAResourcePoolStatus), s.poolStatus},
	}
}

func (s *Set) roleAggregation(_ context.Context, c controller) error {
	s.runWorkers(clusterroleaggregation.NewClusterRoleAggregation(c.informers.Rbac().V1().ClusterRoles(), c.client.RbacV1()).Run, 5)
	return nil
}

func (s *Set) rootCertificates(_ context.Context, c controller) error {
	core := c.informers.Core().V1()
	publisher, err := rootcacertpublisher.NewPublisher(core.ConfigMaps(), core.Namespaces(), c.client, s.RootCA)
	s.runWorkers(publisher.Run, 1)
	return err
}

func (s *Set) policyStatus(_ context.Context, c controller) error {
	discovery := c.client.Discovery()
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(discovery))
	checker := &validating.TypeChecker{
		RestMapper: mapper,
		SchemaResolver: resolver.NewDefinitionsSchemaResolver(openapi.GetOpenAPIDefinitions, scheme.Scheme, extensionsscheme.Scheme).
			Combine(&resolver.ClientDiscoveryResolver{Discovery: discovery}),
	}
	status, err := validatingadmissionpolicystatus.NewController(c.informers.Admissionregistration().V1().ValidatingAdmissionPolicies(),
		c.client.AdmissionregistrationV1().ValidatingAdmissionPolicies(), checker)
	s.runWorkers(status.Run, 5)
	s.keepFresh(mapper)
	return err
}

// keepFresh lets a mapper learn of the custom resources that are defined later.
func (s *Set) keepFresh(mapper *restmapper.DeferredDiscoveryRESTMapper) {
	s.run(func(ctx context.Context) { wait.Until(mapper.Reset, discoveryPeriod, ctx.Done()) })
}

func (s *Set) replicationControllers(ctx context.Context, c controller) error {
	core := c.informers.Core().V1()
	s.runWorkers(replication.NewReplicationManager(ctx, core.Pods(), core.ReplicationControllers(), c.client, replication.BurstReplicas).Run, workloadWorkers)
	return nil
}

func (s *Set) cronJobs(ctx context.Context, c controller) error {
	batch := c.informers.Batch().V1()
	cronJobs, err := cronjob.NewControllerV2(ctx, batch.Jobs(), batch.CronJobs(), c.client)
	s.runWorkers(cronJobs.Run, workloadWorkers)
	return err
}

func (s *Set) finishedJobs(ctx context.Context, c controller) error {
	s.runWorkers(ttlafterfinished.New(ctx, c.informers.Batch().V1().Jobs(), c.client).Run, workloadWorkers)
	return nil
}

// orphanedPods removes the pods of deleted nodes. With no threshold it leaves finished pods to the replay.
func (s *Set) orphanedPods(ctx context.Context, c controller) error {
	core := c.informers.Core().V1()
	s.run(podgc.NewPodGC(ctx, c.client, core.Pods(), core.Nodes(), 0).Run)
	return nil
}

func (s *Set) endpoints(ctx context.Context, c controller) error {
	core := c.informers.Core().V1()
	s.runWorkers(endpoint.NewEndpointController(ctx, core.Pods(), core.Services(), core.Endpoints(), c.client, 0).Run, 5)
	return nil
}

func (s *Set) endpointSlices(ctx context.Context, c controller) error {
	const endpointsPerSlice = 100
	core := c.informers.Core().V1()
	s.runWorkers(endpointslice.NewController(ctx, core.Pods(), core.Services(), core.Nodes(), c.informers.Discovery().V1().EndpointSlices(),
		endpointsPerSlice, c.client, 0).Run, 5)
	return nil
}

// volumeBinder has no volume plugins, which would touch this machine's disks.
func (s *Set) volumeBinder(ctx context.Context, c controller) error {
	core := c.informers.Core().V1()
	binder, err := persistentvolume.NewController(ctx, persistentvolume.ControllerParameters{
		KubeClient: c.client, SyncPeriod: 15 * time.Second, EnableDynamicProvisioning: true,
		VolumeInformer: core.PersistentVolumes(), ClaimInformer: core.PersistentVolumeClaims(), ClassInformer: c.informers.Storage().V1().StorageClasses(),
		PodInformer: core.Pods(), NodeInformer: core.Nodes(),
	})
	s.run(binder.Run)
	return err
}

func (s *Set) ephemeralVolumes(ctx context.Context, c controller) error {
	core := c.informers.Core().V1()
	volumes, err := ephemeral.NewController(ctx, c.client, core.Pods(), core.PersistentVolumeClaims())
	if err == nil {
		s.runWorkers(volumes.Run, 5)
	}
	return err
}

func (s *Set) volumeClaimProtection(ctx context.Context, c controller) error {
	core := c.informers.Core().V1()
	protection, err := pvcprotection.NewPVCProtectionController(klog.FromContext(ctx), core.PersistentVolumeClaims(), core.Pods(), c.client)
	s.runWorkers(protection.Run, 1)
	return err
}

func (s *Set) volumeProtection(ctx context.Context, c controller) error {
	s.runWorkers(pvprotection.NewPVProtectionController(klog.FromContext(ctx), c.informers.Core().V1().PersistentVolumes(), c.client).Run, 1)
	return nil
}

func (s *Set) poolStatus(ctx context.Context, c controller) error {
	resource := c.informers.Resource()
	status, err := resourcepoolstatusrequest.NewController(ctx, c.client,
		resource.V1alpha3().ResourcePoolStatusRequests(), resource.V1().ResourceSlices(), resource.V1().ResourceClaims())
	s.runWorkers(status.Run, 1)
	return err
}
