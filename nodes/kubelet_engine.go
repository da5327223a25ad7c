package nodes

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/nodes/internal/podsync"
)

// Besides pods, the work queue holds nodes, which have no namespace, and this request for a decision.
var decisionKey = cache.ObjectName{}

func (k *Kubelet) newEngine(config KubeletConfig) (err error) {
	k.stepped = config.Order != nil
	if config.RecordEvents {
		k.events = record.NewBroadcaster()
		k.events.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: k.client.CoreV1().Events("")})
	}
	engine := podsync.Config{
		Seed: config.Seed, Registry: config.Registry, Settings: config.Settings, Compare: config.Order, AwaitNodeStatus: k.stepped, Node: k.nodeAndPods,
		TrustPlacements: config.TrustPlacements,
		Claim:           func(string, string) *resourcev1.ResourceClaim { return nil },
		PodChanged:      func(pod *corev1.Pod) { k.queue.Add(cache.MetaObjectToName(pod)) },
		NodeChanged:     func(node string) { k.queue.Add(cache.ObjectName{Name: node}) },
		Report: func(report host.Report) {
			k.record(report)
			if config.OnReport != nil {
				config.OnReport(report)
			}
		},
	}
	if engine.Settings == nil {
		engine.Settings = func(string) host.Settings { return host.Settings{} }
	}
	if engine.Compare == nil {
		engine.Compare = byCreation
	}
	engine.Volume, err = k.watchVolumes(config)
	if err != nil || !config.DRA {
		k.engine = podsync.New(engine)
		return err
	}
	claims := config.Informers.Resource().V1().ResourceClaims()
	lister := claims.Lister()
	engine.Claim = func(namespace, name string) *resourcev1.ResourceClaim {
		claim, _ := lister.ResourceClaims(namespace).Get(name) // a lister fails only for what is absent
		return claim
	}
	k.engine = podsync.New(engine)
	_, err = claims.Informer().AddEventHandler(onChange(func(_, _ *resourcev1.ResourceClaim) {
		if k.engine.ClaimChanged() {
			k.askForDecision()
		}
	}))
	return err
}

func (k *Kubelet) nodeAndPods(name string) (node *corev1.Node, pods []*corev1.Pod) {
	node, _ = k.nodes.Get(name) // a lister fails only for what is absent
	k.mu.Lock()
	defer k.mu.Unlock()
	if m := k.machines[name]; m != nil {
		for key := range m.pods {
			if pod, err := k.pods.Pods(key.Namespace).Get(key.Name); err == nil && pod.Spec.NodeName == name {
				pods = append(pods, pod)
			}
		}
	}
	return node, pods
}

// byCreation is the order in which a kubelet takes a batch of pods (HandlePodAdditions in pkg/kubelet/kubelet.go).
func byCreation(a, b *corev1.Pod) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

func (k *Kubelet) record(report host.Report) {
	if k.events == nil || report.Event == nil {
		return
	}
	subject := &corev1.ObjectReference{Kind: "Node", Name: report.Node, UID: types.UID(report.Node)}
	if pod := report.Pod; pod != nil {
		subject = &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
	}
	recorder := k.events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "kubelet", Host: report.Node})
	recorder.Event(subject, report.Event.Type, report.Event.Reason, report.Event.Message)
}

// Decide settles what the pods of a node, or of the fleet, compete for, and reports whether there was
// anything to settle. Only a kubelet with an Order needs it called: whenever the cluster is idle.
func (k *Kubelet) Decide() bool {
	k.deciding.Lock()
	defer k.deciding.Unlock()
	now := k.clock.Now()
	acted := k.engine.Decide(now)
	awaited, earliest := k.engine.Next()
	if awaited.IsZero() {
		k.decision.cancel()
	} else {
		k.decision.set(k.clock, awaited, k.askForDecision)
	}
	// What can go on for ever stays off the Clock, whose timers keep a run from ending.
	if k.chore != nil {
		k.chore.Stop()
	}
	if !k.stepped && !earliest.Equal(awaited) {
		k.chore = time.AfterFunc(earliest.Sub(now), k.askForDecision)
	}
	return acted
}

func (k *Kubelet) askForDecision() {
	if !k.stepped {
		k.queue.Add(decisionKey)
	}
}

func (k *Kubelet) stopEngine() {
	k.deciding.Lock()
	defer k.deciding.Unlock()
	k.decision.cancel()
	if k.chore != nil {
		k.chore.Stop()
	}
	if k.events != nil {
		k.events.Shutdown()
	}
}

func (k *Kubelet) publishImages(ctx context.Context, name string) error {
	node, _ := k.nodes.Get(name) // a lister fails only for what is absent
	images, known := k.engine.Images(name)
	if node == nil || !known || k.Failed(name) || equality.Semantic.DeepEqual(images, node.Status.Images) {
		return nil
	}
	patch, err := json.Marshal(map[string]map[string][]corev1.ContainerImage{"status": {"images": images}})
	if err != nil {
		return err
	}
	_, err = k.client.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}
