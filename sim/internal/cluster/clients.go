package cluster

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	podapi "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/fleetsim/fleetsim/apiserver"
	"github.com/fleetsim/fleetsim/sim/internal/settle"
)

const submitter = "fleetsim:submitter"

type rateLimit struct {
	qps   float32
	burst int
}

// The defaults of kube-scheduler and kube-controller-manager.
var (
	schedulerLimit  = rateLimit{50, 100}
	controllerLimit = rateLimit{20, 30}
)

func (c *Cluster) limited(config *rest.Config, limit rateLimit) *rest.Config {
	// A rate limit would make the virtual clock wait on the wall, and change nothing that it reports.
	if c.config.StockLimits && !c.config.Virtual {
		config.QPS, config.Burst = limit.qps, limit.burst
	}
	return config
}

func (c *Cluster) controllerConfig(account string) *rest.Config {
	config := c.limited(c.Server.ClientConfig(serviceaccount.MakeUsername(metav1.NamespaceSystem, account)), controllerLimit)
	if c.sparesWrites() {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return eventDropper{next} })
	}
	if refused := c.config.QuotaRefused; refused != nil {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return quotaWatcher{next, refused} })
	}
	return config
}

// eventDropper answers writes of Event objects itself, since nothing in a run reads them.
type eventDropper struct{ next http.RoundTripper }

func (d eventDropper) RoundTrip(request *http.Request) (*http.Response, error) {
	// /api/v1/namespaces/NAMESPACE/events[/NAME]
	path := strings.Split(request.URL.Path, "/")
	writing := request.Method == http.MethodPost || request.Method == http.MethodPatch
	if !writing || len(path) < 6 || path[1] != "api" || path[3] != "namespaces" || path[5] != "events" {
		return d.next.RoundTrip(request)
	}
	const stored = `{"apiVersion":"v1","kind":"Event"}`
	return &http.Response{
		StatusCode: http.StatusCreated, Request: request,
		Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewBufferString(stored)),
	}, request.Body.Close()
}

func (c *Cluster) connect(ctx context.Context) (err error) {
	c.AdminConfig = c.Server.ClientConfig("fleetsim:admin", user.SystemPrivilegedGroup)
	c.AdminConfig.WarningHandler = rest.NoWarnings{}
	if c.Admin, err = kubernetes.NewForConfig(c.AdminConfig); err != nil {
		return err
	}
	submitterConfig := c.Server.ClientConfig(submitter)
	submitterConfig.WarningHandler = rest.NoWarnings{}
	if c.Submitter, err = kubernetes.NewForConfig(submitterConfig); err != nil {
		return err
	}
	_, err = c.Admin.Discovery().ServerResourcesForGroupVersion(resourcev1.SchemeGroupVersion.String())
	if c.DRA = err == nil; err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	var options []informers.SharedInformerOption
	if c.config.Shortcuts {
		options = append(options, informers.WithTransform(compact))
	}
	c.shared = informers.NewSharedInformerFactoryWithOptions(c.Admin, 0, options...)
	c.Informers = c.Ledger.Informers(c.shared, "replay")
	return c.authorizeSubmitter(ctx)
}

func (c *Cluster) authorizeSubmitter(ctx context.Context) error {
	name := metav1.ObjectMeta{Name: submitter}
	_, err := c.Admin.RbacV1().ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: name, Rules: []rbacv1.PolicyRule{
		{Verbs: []string{"create"}, APIGroups: []string{""}, Resources: []string{"pods"}},
		{Verbs: []string{"create"}, APIGroups: []string{"scheduling.k8s.io"}, Resources: []string{"podgroups"}},
	}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	_, err = c.Admin.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: name,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: submitter},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: submitter}},
	}, metav1.CreateOptions{})
	return err
}

func compact(obj any) (any, error) {
	if slice, ok := obj.(*resourcev1.ResourceSlice); ok {
		apiserver.InternSlice(slice)
	}
	return obj, nil
}

// unfinishedPods stands in for the field selector of the scheduler's own pod informer
// (newPodInformer in pkg/scheduler/scheduler.go), so that it can share ours.
var unfinishedPods = settle.Lens{
	Resource: corev1.Resource("pods"),
	Wrap: func(handler cache.ResourceEventHandler) cache.ResourceEventHandler {
		return cache.FilteringResourceEventHandler{Handler: handler, FilterFunc: func(obj any) bool {
			pod, ok := obj.(*corev1.Pod)
			return !ok || !podapi.IsPodTerminal(pod)
		}}
	},
}
