package scheduler

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	schedulingv1alpha2 "k8s.io/api/scheduling/v1alpha2"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/informers/core"
	"k8s.io/client-go/informers/internalinterfaces"
	resourceinformers "k8s.io/client-go/informers/resource"
	"k8s.io/client-go/informers/scheduling"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/fleetsim/fleetsim/apiserver"
)

const (
	testDriver = "gpu.example.com"
	namespace  = "default"
)

// One API server serves all tests. Each test has its own scheduler, and removes what it made.
var (
	server *apiserver.Server
	admin  kubernetes.Interface

	progressMu sync.Mutex
	// written is the latest revision of each resource.
	written = map[string]uint64{}
)

func TestMain(m *testing.M) {
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	dir, err := os.MkdirTemp("", "scheduler-test")
	if err == nil {
		err = startServer(dir)
	}
	code := 1
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		code = m.Run()
		server.Stop()
	}
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

func startServer(dir string) (err error) {
	ctx := context.Background()
	server, err = apiserver.Start(ctx, apiserver.Config{
		Dir: dir, Shortcuts: true, FeatureGates: map[string]bool{"GenericWorkload": true, "GangScheduling": true},
		OnWrite: func(resource schema.GroupResource, revision uint64) {
			progressMu.Lock()
			defer progressMu.Unlock()
			written[resource.Resource] = max(written[resource.Resource], revision)
		},
	})
	if err != nil {
		return err
	}
	admin = kubernetes.NewForConfigOrDie(server.ClientConfig("admin", "system:masters"))
	create := metav1.CreateOptions{}
	if _, err = admin.CoreV1().ServiceAccounts(namespace).Create(ctx, &corev1.ServiceAccount{ObjectMeta: named("default")}, create); err != nil {
		return err
	}
	if _, err = admin.SchedulingV1().PriorityClasses().Create(ctx, &schedulingv1.PriorityClass{ObjectMeta: named("urgent"), Value: 100}, create); err != nil {
		return err
	}
	if _, err = admin.ResourceV1().DeviceClasses().Create(ctx, &resourcev1.DeviceClass{ObjectMeta: named(testDriver)}, create); err != nil {
		return err
	}
	return server.AwaitAdmission(ctx)
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

// followedFactory records how far each of the scheduler's handlers has read.
type followedFactory struct {
	informers.SharedInformerFactory
	readers []*reader
}

type reader struct {
	cache.ResourceEventHandler
	resource     string
	position     uint64
	registration cache.ResourceEventHandlerRegistration
}

type followedInformer struct {
	cache.SharedIndexInformer
	factory  *followedFactory
	resource string
}

func (f *followedFactory) Core() core.Interface { return core.New(f, "", nil) }
func (f *followedFactory) Resource() resourceinformers.Interface {
	return resourceinformers.New(f, "", nil)
}
func (f *followedFactory) Scheduling() scheduling.Interface { return scheduling.New(f, "", nil) }

func (f *followedFactory) InformerFor(obj runtime.Object, build internalinterfaces.NewInformerFunc) cache.SharedIndexInformer {
	kinds, _, _ := scheme.Scheme.ObjectKinds(obj)
	plural, _ := meta.UnsafeGuessKindToResource(kinds[0])
	return followedInformer{f.SharedInformerFactory.InformerFor(obj, build), f, plural.Resource}
}

func (i followedInformer) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	progressMu.Lock()
	defer progressMu.Unlock()
	r := &reader{ResourceEventHandler: handler, resource: i.resource, position: written[i.resource]}
	i.factory.readers = append(i.factory.readers, r)
	var err error
	r.registration, err = i.SharedIndexInformer.AddEventHandler(r)
	return r.registration, err
}

func (r *reader) OnAdd(obj any, initial bool) { r.ResourceEventHandler.OnAdd(obj, initial); r.saw(obj) }
func (r *reader) OnUpdate(old, obj any)       { r.ResourceEventHandler.OnUpdate(old, obj); r.saw(obj) }
func (r *reader) OnDelete(obj any)            { r.ResourceEventHandler.OnDelete(obj); r.saw(obj) }

func (r *reader) saw(obj any) {
	revision, _ := strconv.ParseUint(obj.(metav1.Object).GetResourceVersion(), 10, 64)
	progressMu.Lock()
	defer progressMu.Unlock()
	r.position = max(r.position, revision)
}

// caughtUp also returns a sum that moves with every write.
func (f *followedFactory) caughtUp() (sum uint64, ok bool) {
	progressMu.Lock()
	defer progressMu.Unlock()
	for _, r := range f.readers {
		if sum += written[r.resource]; r.position < written[r.resource] || !r.registration.HasSynced() {
			return sum, false
		}
	}
	return sum, true
}

// manualClock fires its timers when told.
type manualClock struct {
	mu     sync.Mutex
	timers []*manualTimer
}

type manualTimer struct {
	after time.Duration
	fire  func()
}

func (*manualClock) Now() time.Time { return time.Time{} }

func (c *manualClock) AfterFunc(d time.Duration, f func()) func() {
	c.mu.Lock()
	defer c.mu.Unlock()
	timer := &manualTimer{d, f}
	c.timers = append(c.timers, timer)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.timers = slices.DeleteFunc(c.timers, func(other *manualTimer) bool { return other == timer })
	}
}

func (c *manualClock) pending() []*manualTimer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.timers)
}

// cluster plays the claim controller and the kubelet for one scheduler.
type cluster struct {
	*Scheduler
	t       *testing.T
	factory *followedFactory
	clock   manualClock
	pods    int
}

func start(t *testing.T, stepped bool, config Config) *cluster {
	c := &cluster{t: t, factory: &followedFactory{SharedInformerFactory: informers.NewSharedInformerFactory(admin, 0)}}
	require.NoError(t, utilfeature.DefaultMutableFeatureGate.SetFromMap(map[string]bool{"SchedulerAsyncPreemption": !stepped}))
	config.Client, config.Informers = server.ClientConfig("system:kube-scheduler"), c.factory
	if stepped {
		if config.Stepping == nil {
			config.Stepping = &Stepping{}
		}
		config.Stepping.Clock = &c.clock
		config.Stepping.Identify = func(pod *corev1.Pod) (string, int64) {
			order, _ := strconv.ParseInt(pod.Annotations["order"], 10, 64)
			return pod.Name, order
		}
	}
	var err error
	c.Scheduler, err = New(t.Context(), config)
	require.NoError(t, err)
	c.factory.Start(t.Context().Done())
	c.factory.WaitForCacheSync(t.Context().Done())
	go c.Run(t.Context())
	t.Cleanup(c.removeAll)
	c.settle()
	return c
}

func (c *cluster) removeAll() {
	ctx, all, now := context.Background(), metav1.ListOptions{}, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}
	require.NoError(c.t, admin.CoreV1().Pods(namespace).DeleteCollection(ctx, now, all))
	claims, groups := admin.ResourceV1().ResourceClaims(namespace), admin.SchedulingV1alpha2().PodGroups(namespace)
	const unblock = `{"metadata":{"finalizers":null}}`
	for _, claim := range must(claims.List(ctx, all)).Items {
		must(claims.Patch(ctx, claim.Name, "application/merge-patch+json", []byte(unblock), metav1.PatchOptions{}))
	}
	for _, group := range must(groups.List(ctx, all)).Items {
		must(groups.Patch(ctx, group.Name, "application/merge-patch+json", []byte(unblock), metav1.PatchOptions{}))
	}
	require.NoError(c.t, claims.DeleteCollection(ctx, now, all))
	require.NoError(c.t, groups.DeleteCollection(ctx, now, all))
	require.NoError(c.t, admin.ResourceV1().ResourceSlices().DeleteCollection(ctx, now, all))
	require.NoError(c.t, admin.CoreV1().Nodes().DeleteCollection(ctx, now, all))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// settle returns at the first moment that the scheduler claims to be idle, so a false claim shows as a wrong placement.
func (c *cluster) settle() {
	c.t.Helper()
	require.Eventually(c.t, func() bool {
		before, ok := c.factory.caughtUp()
		idle := ok && c.Busy() == ""
		after, _ := c.factory.caughtUp()
		return idle && before == after
	}, 2*time.Minute, 200*time.Microsecond)
}

func (c *cluster) schedule() {
	c.t.Helper()
	for c.settle(); c.Runnable(); c.settle() {
		for !c.Step(c.t.Context()) {
		}
	}
}

func (c *cluster) node(name string, cpu int64, devices ...resourcev1.Device) {
	ctx, nodes := c.t.Context(), admin.CoreV1().Nodes()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}}}
	node.Status.Allocatable = corev1.ResourceList{"cpu": *resource.NewQuantity(cpu, resource.DecimalSI), "memory": resource.MustParse("1Ti"), "pods": resource.MustParse("110")}
	node = must(nodes.Create(ctx, node, metav1.CreateOptions{}))
	node.Spec.Taints = nil
	must(nodes.Update(ctx, node, metav1.UpdateOptions{}))
	if len(devices) > 0 {
		must(admin.ResourceV1().ResourceSlices().Create(ctx, &resourcev1.ResourceSlice{ObjectMeta: named(name), Spec: resourcev1.ResourceSliceSpec{
			Driver: testDriver, NodeName: &name, Pool: resourcev1.ResourcePool{Name: name, ResourceSliceCount: 1}, Devices: devices,
		}}, metav1.CreateOptions{}))
	}
}

func cards(count int) (devices []resourcev1.Device) {
	for i := range count {
		devices = append(devices, resourcev1.Device{Name: fmt.Sprint("card-", i)})
	}
	return devices
}

type podSpec struct {
	cpu, cards int64
	selector   string
	gang       string
	edit       func(*corev1.Pod)
}

func (c *cluster) pod(name string, spec podSpec) {
	ctx, pods := c.t.Context(), admin.CoreV1().Pods(namespace)
	c.pods++
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{"order": strconv.Itoa(c.pods)}},
		Spec: corev1.PodSpec{TerminationGracePeriodSeconds: new(int64(0)), Containers: []corev1.Container{{Name: "main", Image: "main",
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": *resource.NewQuantity(spec.cpu, resource.DecimalSI)}}}}},
	}
	if spec.cards > 0 {
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("template")}}
	}
	if spec.gang != "" {
		pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: &spec.gang}
	}
	if spec.edit != nil {
		spec.edit(pod)
	}
	pod = must(pods.Create(ctx, pod, metav1.CreateOptions{}))
	if spec.cards > 0 {
		c.claim(name, spec, *metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod")))
		status := fmt.Sprintf(`{"status":{"resourceClaimStatuses":[{"name":"gpu","resourceClaimName":%q}]}}`, name)
		must(pods.Patch(ctx, name, "application/merge-patch+json", []byte(status), metav1.PatchOptions{}, "status"))
	}
}

func (c *cluster) claim(name string, spec podSpec, owners ...metav1.OwnerReference) {
	request := &resourcev1.ExactDeviceRequest{DeviceClassName: testDriver, Count: spec.cards}
	if spec.selector != "" {
		request.Selectors = []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: spec.selector}}}
	}
	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: owners}}
	claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "gpu", Exactly: request}}
	must(admin.ResourceV1().ResourceClaims(namespace).Create(c.t.Context(), claim, metav1.CreateOptions{}))
}

func (c *cluster) gang(name string, size int, spec podSpec) {
	group := &schedulingv1alpha2.PodGroup{ObjectMeta: named(name)}
	group.Spec.SchedulingPolicy.Gang = &schedulingv1alpha2.GangSchedulingPolicy{MinCount: int32(size)}
	must(admin.SchedulingV1alpha2().PodGroups(namespace).Create(c.t.Context(), group, metav1.CreateOptions{}))
	spec.gang = name
	for i := range size {
		c.pod(fmt.Sprint(name, "-", i), spec)
	}
}

// remove ends pods, and frees their devices.
func (c *cluster) remove(names ...string) {
	ctx, claims := c.t.Context(), admin.ResourceV1().ResourceClaims(namespace)
	for _, name := range names {
		require.NoError(c.t, admin.CoreV1().Pods(namespace).Delete(ctx, name, metav1.DeleteOptions{}))
		if claim, err := claims.Get(ctx, name, metav1.GetOptions{}); err == nil {
			claim.Status = resourcev1.ResourceClaimStatus{}
			must(claims.UpdateStatus(ctx, claim, metav1.UpdateOptions{}))
		}
	}
}

// placements gives each pod's node, or "" while it is pending.
func (c *cluster) placements() map[string]string {
	placed := map[string]string{}
	for _, pod := range must(admin.CoreV1().Pods(namespace).List(c.t.Context(), metav1.ListOptions{})).Items {
		placed[pod.Name] = pod.Spec.NodeName
	}
	return placed
}

func (c *cluster) bound() (names []string) {
	for name, node := range c.placements() {
		if node != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
