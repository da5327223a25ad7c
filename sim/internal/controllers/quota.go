package controllers

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/quota/v1/generic"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	kubecontroller "k8s.io/kubernetes/pkg/controller"
	"k8s.io/kubernetes/pkg/controller/resourcequota"
	quotainstall "k8s.io/kubernetes/pkg/quota/v1/install"

	"github.com/fleetsim/fleetsim/sim/internal/settle"
)

const (
	quotaAccount = "resourcequota-controller"
	// quotaRetry covers the first retries after a conflict, which come after 5 ms, doubling.
	quotaRetry = 100 * time.Millisecond
)

// quota must not count usage at a time that the ledger does not know of: a count that overlaps a
// create forgets what admission has just charged, and lets one pod too many in.
func (s *Set) quota(ctx context.Context, c controller) error {
	client, err := metadata.NewForConfig(c.config)
	if err != nil {
		return err
	}
	configuration, err := quotainstall.NewQuotaConfigurationForControllers(generic.ListerFuncForResourceFunc(c.informers.ForResource), c.informers)
	if err != nil {
		return err
	}
	options := &resourcequota.ControllerOptions{
		QuotaClient:               c.client.CoreV1(),
		ResourceQuotaInformer:     c.informers.Core().V1().ResourceQuotas(),
		ResyncPeriod:              kubecontroller.StaticResyncPeriodFunc(5 * time.Minute),
		ReplenishmentResyncPeriod: kubecontroller.NoResyncPeriodFunc,
		InformerFactory:           s.newAnyInformers(c.informers, client),
		InformersStarted:          started(),
		DiscoveryFunc:             s.usedResources(c).ServerPreferredNamespacedResources,
		IgnoredResourcesFunc:      configuration.IgnoredResources,
		Registry:                  generic.NewRegistry(configuration.Evaluators()),
		UpdateFilter:              quotainstall.DefaultUpdateFilter(),
	}
	if s.Virtual {
		s.untimeQuota(options)
	} else {
		s.Ledger.CountDelays("resourcequota_primary", quotaRetry)
		s.Ledger.CountDelays("resourcequota_priority", quotaRetry)
	}
	quotas, err := resourcequota.NewController(ctx, options)
	s.runWorkers(quotas.Run, 5)
	if s.Open {
		s.run(func(ctx context.Context) {
			quotas.Sync(ctx, c.client.Discovery().ServerPreferredNamespacedResources, discoveryPeriod)
		})
	}
	return err
}

// untimeQuota replaces the controller's two timers: it retries a conflict at once, and counts
// everything afresh only at RecountQuotas.
func (s *Set) untimeQuota(options *resourcequota.ControllerOptions) {
	untimed := &untimedQuotas{ResourceQuotasGetter: options.QuotaClient}
	options.ResourceQuotaInformer = s.Ledger.Informers(s.Informers, quotaAccount, settle.Lens{
		Resource: corev1.Resource("resourcequotas"),
		Wrap: func(handler cache.ResourceEventHandler) cache.ResourceEventHandler {
			untimed.controller = handler
			return handler
		},
	}).Core().V1().ResourceQuotas()
	untimed.known = options.ResourceQuotaInformer.Informer().GetStore()
	options.QuotaClient, options.ResyncPeriod, s.untimedQuotas = untimed, kubecontroller.NoResyncPeriodFunc, untimed
}

// RecountQuotas queues every quota of a virtual cluster for a fresh count. Call it with the cluster settled.
func (s *Set) RecountQuotas() {
	if q := s.untimedQuotas; q != nil {
		for _, quota := range q.known.List() {
			q.controller.OnAdd(quota, false)
		}
	}
}

type untimedQuotas struct {
	coreclient.ResourceQuotasGetter
	controller cache.ResourceEventHandler
	known      cache.Store
}

func (q *untimedQuotas) ResourceQuotas(namespace string) coreclient.ResourceQuotaInterface {
	return requeueingQuotas{q.ResourceQuotasGetter.ResourceQuotas(namespace), q.controller}
}

// requeueingQuotas queues a quota again after a conflict. The write that won would not: this
// controller, unlike the others, ignores changes of status.
type requeueingQuotas struct {
	coreclient.ResourceQuotaInterface
	controller cache.ResourceEventHandler
}

func (q requeueingQuotas) UpdateStatus(ctx context.Context, quota *corev1.ResourceQuota, options metav1.UpdateOptions) (*corev1.ResourceQuota, error) {
	updated, err := q.ResourceQuotaInterface.UpdateStatus(ctx, quota, options)
	if apierrors.IsConflict(err) {
		q.controller.OnAdd(quota, false)
		return quota, nil
	}
	return updated, err
}
