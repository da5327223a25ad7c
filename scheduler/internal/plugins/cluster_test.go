package plugins_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	resourcebeta "k8s.io/api/resource/v1beta2"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/dynamic-resource-allocation/resourceslice/tracker"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/dynamicresources"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
	"k8s.io/kubernetes/pkg/scheduler/util/assumecache"

	"github.com/fleetsim/fleetsim/apiserver"
	"github.com/fleetsim/fleetsim/nodes/gpu"
)

const namespace = metav1.NamespaceDefault

var client kubernetes.Interface

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	klog.SetOutput(io.Discard)
	if err := runWithServer(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runWithServer(m *testing.M) error {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "plugins")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	server, err := apiserver.Start(ctx, apiserver.Config{Dir: dir, Shortcuts: true, FeatureGates: map[string]bool{"DRADeviceTaintRules": true}})
	if err != nil {
		return err
	}
	defer server.Stop()
	metrics.Register()
	client = kubernetes.NewForConfigOrDie(server.ClientConfig("tester", "system:masters"))
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	if _, err := client.CoreV1().ServiceAccounts(namespace).Create(ctx, account, metav1.CreateOptions{}); err != nil {
		return err
	}
	if _, err := client.CoreV1().Namespaces().Patch(ctx, namespace, types.MergePatchType,
		fmt.Appendf(nil, `{"metadata":{"labels":{%q:"true"}}}`, resourceapi.DRAAdminNamespaceLabelKey), metav1.PatchOptions{}); err != nil {
		return err
	}
	m.Run()
	return nil
}

// cluster writes to the real API server, and returns from each write once upstream's caches have seen it.
type cluster struct {
	t   testing.TB
	ctx context.Context
	*schedulers
	informers  informers.SharedInformerFactory
	claimCache *assumecache.AssumeCache
	manager    *recorder
	slices     map[string]*resourceapi.ResourceSlice
	claimsSeen sync.Map // name to the version that upstream has counted
	serial     int
}

// recorder notes what is reserved, which no extension point returns.
type recorder struct {
	*dynamicresources.DefaultDRAManager
	fwk.ResourceClaimTracker
	reserved []*resourceapi.AllocationResult
}

func (r *recorder) ResourceClaims() fwk.ResourceClaimTracker { return r }

func (r *recorder) SignalClaimPendingAllocation(uid types.UID, claim *resourceapi.ResourceClaim) error {
	r.reserved = append(r.reserved, claim.Status.Allocation.DeepCopy())
	return r.ResourceClaimTracker.SignalClaimPendingAllocation(uid, claim)
}

func newCluster(t testing.TB) *cluster {
	ctx, cancel := context.WithCancel(context.Background())
	c := &cluster{t: t, ctx: ctx, informers: informers.NewSharedInformerFactory(client, 0), slices: map[string]*resourceapi.ResourceSlice{}}
	// The tracker redoes every slice after a class event, racing with itself and changing nothing, so it is shown none.
	noClasses := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector = "none" }))
	t.Cleanup(func() {
		cancel()
		c.informers.Shutdown()
		noClasses.Shutdown()
		wipe(t)
	})
	for _, class := range gpu.Classes() {
		_, err := client.ResourceV1().DeviceClasses().Create(ctx, class, metav1.CreateOptions{})
		require.NoError(t, err)
	}

	dra := c.informers.Resource()
	sliceTracker, err := tracker.StartTracker(ctx, tracker.Options{
		EnableDeviceTaintRules: true, EnableConsumableCapacity: true,
		SliceInformer: dra.V1().ResourceSlices(), TaintInformer: dra.V1beta2().DeviceTaintRules(), ClassInformer: noClasses.Resource().V1().DeviceClasses(),
	})
	require.NoError(t, err)
	c.claimCache = assumecache.NewAssumeCache(logr.Discard(), dra.V1().ResourceClaims().Informer(), "ResourceClaim", "", nil)
	manager := dynamicresources.NewDRAManager(ctx, c.claimCache, sliceTracker, c.informers)
	c.manager = &recorder{DefaultDRAManager: manager, ResourceClaimTracker: manager.ResourceClaims()}
	see := func(object any) {
		claim := object.(*resourceapi.ResourceClaim)
		c.claimsSeen.Store(claim.Name, claim.ResourceVersion)
	}
	c.claimCache.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: see, UpdateFunc: func(_, object any) { see(object) },
		DeleteFunc: func(object any) { c.claimsSeen.Delete(object.(*resourceapi.ResourceClaim).Name) },
	})
	_, err = dra.V1().DeviceClasses().Informer().AddEventHandler(manager.DeviceClassResolver().(cache.ResourceEventHandler))
	require.NoError(t, err)
	c.schedulers = newSchedulers(c)
	c.informers.Start(ctx.Done())
	noClasses.Start(ctx.Done())
	c.await("informers", func() bool {
		return sliceTracker.HasSynced() && dra.V1().ResourceClaims().Informer().HasSynced() && dra.V1().DeviceClasses().Informer().HasSynced() &&
			manager.DeviceClassResolver().GetDeviceClass(gpu.ResourceName) != nil
	})
	c.publish(gpu.Spec{Model: "T4", Count: 1}.Slices(fenceNode)...)
	return c
}

func wipe(t testing.TB) {
	ctx, now, all := context.Background(), metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}, metav1.ListOptions{}
	claims := client.ResourceV1().ResourceClaims(namespace)
	list, err := claims.List(ctx, all)
	require.NoError(t, err)
	for _, claim := range list.Items {
		if len(claim.Finalizers) > 0 {
			claim.Finalizers = nil
			_, err := claims.Update(ctx, &claim, metav1.UpdateOptions{})
			require.NoError(t, err)
		}
	}
	require.NoError(t, claims.DeleteCollection(ctx, now, all))
	require.NoError(t, client.CoreV1().Pods(namespace).DeleteCollection(ctx, now, all))
	require.NoError(t, client.ResourceV1().ResourceSlices().DeleteCollection(ctx, now, all))
	require.NoError(t, client.ResourceV1().DeviceClasses().DeleteCollection(ctx, now, all))
	require.NoError(t, client.ResourceV1beta2().DeviceTaintRules().DeleteCollection(ctx, now, all))
}

func (c *cluster) await(what string, done func() bool) {
	if !done() {
		require.Eventually(c.t, done, time.Minute, 200*time.Microsecond, "waiting for %s", what)
	}
}

func (c *cluster) name(prefix string) string {
	c.serial++
	return prefix + "-" + strconv.Itoa(c.serial)
}

func (c *cluster) addNode(name string, spec gpu.Spec) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	node.Status.Allocatable = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("64"), corev1.ResourceMemory: resource.MustParse("1Ti")}
	if spec.Mode == gpu.Plugin {
		node.Status.Allocatable[gpu.ResourceName] = *resource.NewQuantity(int64(spec.Count), resource.DecimalSI)
	}
	c.nodes = append(c.nodes, node)
	c.publish(spec.Slices(name)...)
	return node
}

// publish creates or replaces slices.
func (c *cluster) publish(published ...*resourceapi.ResourceSlice) {
	for _, slice := range published {
		var err error
		if slice = slice.DeepCopy(); c.slices[slice.Name] == nil {
			slice.ResourceVersion, slice.UID = "", ""
			slice, err = client.ResourceV1().ResourceSlices().Create(c.ctx, slice, metav1.CreateOptions{})
		} else {
			slice.ObjectMeta = c.slices[slice.Name].ObjectMeta
			slice, err = client.ResourceV1().ResourceSlices().Update(c.ctx, slice, metav1.UpdateOptions{})
		}
		require.NoError(c.t, err)
		c.slices[slice.Name] = slice
	}
	c.awaitSlices()
}

func (c *cluster) withdraw(name string) {
	require.NoError(c.t, client.ResourceV1().ResourceSlices().Delete(c.ctx, name, metav1.DeleteOptions{}))
	delete(c.slices, name)
	c.awaitSlices()
}

func (c *cluster) tracked() []*resourceapi.ResourceSlice {
	tracked, _ := c.manager.ResourceSlices().ListWithDeviceTaintRules()
	return tracked
}

func (c *cluster) awaitSlices() {
	c.await("slices", func() bool {
		tracked := c.tracked()
		return len(tracked) == len(c.slices) && !slices.ContainsFunc(tracked, func(s *resourceapi.ResourceSlice) bool {
			return c.slices[s.Name] == nil || c.slices[s.Name].ResourceVersion != s.ResourceVersion
		})
	})
}

// sliceNames lists the slices that tests may change.
func (c *cluster) sliceNames() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.slices)), func(name string) bool { return c.slices[name].Spec.Pool.Name == fenceNode })
}

// fenceNode has a device and does not exist. Once a rule shows on that device, the tracker has handled all earlier rules.
const fenceNode = "fence"

func (c *cluster) addRule(selector *resourcebeta.DeviceTaintSelector, taint resourcebeta.DeviceTaint) string {
	name := c.createRule(selector, taint)
	c.awaitRules()
	return name
}

func (c *cluster) createRule(selector *resourcebeta.DeviceTaintSelector, taint resourcebeta.DeviceTaint) string {
	rule := &resourcebeta.DeviceTaintRule{Spec: resourcebeta.DeviceTaintRuleSpec{DeviceSelector: selector, Taint: taint}}
	rule.Name = c.name("rule")
	_, err := client.ResourceV1beta2().DeviceTaintRules().Create(c.ctx, rule, metav1.CreateOptions{})
	require.NoError(c.t, err)
	return rule.Name
}

func (c *cluster) deleteRule(name string) {
	require.NoError(c.t, client.ResourceV1beta2().DeviceTaintRules().Delete(c.ctx, name, metav1.DeleteOptions{}))
	c.awaitRules()
}

// awaitRules needs two fences: an earlier event can put the first on the device before its own turn comes.
func (c *cluster) awaitRules() {
	for range 2 {
		key := c.name("fence")
		c.createRule(&resourcebeta.DeviceTaintSelector{Pool: new(fenceNode)}, resourcebeta.DeviceTaint{Key: key, Effect: resourcebeta.DeviceTaintEffectNone})
		c.await("rules", func() bool {
			return slices.ContainsFunc(c.tracked(), func(s *resourceapi.ResourceSlice) bool {
				return s.Spec.Pool.Name == fenceNode && slices.ContainsFunc(s.Spec.Devices[0].Taints, func(t resourceapi.DeviceTaint) bool { return t.Key == key })
			})
		})
	}
}

func (c *cluster) setClass(name string, expressions ...string) {
	classes := client.ResourceV1().DeviceClasses()
	class, err := classes.Get(c.ctx, name, metav1.GetOptions{})
	if err != nil {
		class, err = classes.Create(c.ctx, &resourceapi.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	}
	require.NoError(c.t, err)
	class.Spec.Selectors = selectors(expressions...)
	class, err = classes.Update(c.ctx, class, metav1.UpdateOptions{})
	require.NoError(c.t, err)
	c.await("a class", func() bool {
		seen, err := c.manager.DeviceClasses().Get(name)
		return err == nil && seen.ResourceVersion == class.ResourceVersion
	})
}

func selectors(expressions ...string) (all []resourceapi.DeviceSelector) {
	for _, expression := range expressions {
		all = append(all, resourceapi.DeviceSelector{CEL: &resourceapi.CELDeviceSelector{Expression: expression}})
	}
	return all
}

func (c *cluster) addClaim(devices resourceapi.DeviceClaim) string {
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: c.name("claim")}, Spec: resourceapi.ResourceClaimSpec{Devices: devices}}
	c.awaitClaim(client.ResourceV1().ResourceClaims(namespace).Create(c.ctx, claim, metav1.CreateOptions{}))
	return claim.Name
}

func (c *cluster) awaitClaim(claim *resourceapi.ResourceClaim, err error) {
	require.NoError(c.t, err)
	c.await("a claim", func() bool {
		version, _ := c.claimsSeen.Load(claim.Name)
		return version == claim.ResourceVersion
	})
}

// release frees a claim's devices as the claim controller does, or by deleting it outright.
func (c *cluster) release(name string, remove bool) {
	claims := client.ResourceV1().ResourceClaims(namespace)
	claim, err := claims.Get(c.ctx, name, metav1.GetOptions{})
	require.NoError(c.t, err)
	if !remove {
		claim.Status = resourceapi.ResourceClaimStatus{}
		c.awaitClaim(claims.UpdateStatus(c.ctx, claim, metav1.UpdateOptions{}))
		return
	}
	claim.Finalizers = nil
	c.awaitClaim(claims.Update(c.ctx, claim, metav1.UpdateOptions{}))
	require.NoError(c.t, claims.Delete(c.ctx, name, metav1.DeleteOptions{}))
	c.await("a deletion", func() bool {
		_, seen := c.claimsSeen.Load(name)
		return !seen
	})
}

// pod returns a pod that uses claims. It is not created.
func (c *cluster) pod(claims ...string) *corev1.Pod {
	name := c.name("pod")
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name)}}
	pod.Spec.Containers = []corev1.Container{container("main", 0)}
	for _, claim := range claims {
		pod.Spec.ResourceClaims = append(pod.Spec.ResourceClaims, corev1.PodResourceClaim{Name: claim, ResourceClaimName: &claim})
	}
	return pod
}

func container(name string, gpus int64) corev1.Container {
	resources := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
	if gpus > 0 {
		resources[gpu.ResourceName] = *resource.NewQuantity(gpus, resource.DecimalSI)
	}
	return corev1.Container{Name: name, Image: "pause", Resources: corev1.ResourceRequirements{Requests: resources, Limits: resources}}
}

// create stores a pod, as binding an extended resource needs.
func (c *cluster) create(pod *corev1.Pod) *corev1.Pod {
	pod.UID = ""
	pod, err := client.CoreV1().Pods(namespace).Create(c.ctx, pod, metav1.CreateOptions{})
	require.NoError(c.t, err)
	return pod
}
