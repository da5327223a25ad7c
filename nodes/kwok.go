package nodes

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/klog/v2"
	"sigs.k8s.io/kwok/pkg/config/resources"
	"sigs.k8s.io/kwok/pkg/kwok/controllers"
	kwoklog "sigs.k8s.io/kwok/pkg/log"
	"sigs.k8s.io/kwok/pkg/utils/informer"
	"sigs.k8s.io/kwok/pkg/utils/lifecycle"
)

const (
	kwokWorkers = 8

	// Half a kubelet's rate, which halves the cost of an idle fleet and still leaves room to
	// miss a renewal within the node lifecycle controller's 50 s of grace.
	defaultRenewInterval = 20 * time.Second

	recoveryWatchdog = time.Minute
)

// KWOKConfig configures StartKWOK.
type KWOKConfig struct {
	Client *rest.Config
	// Leases must be on wherever the node lifecycle controller judges node health.
	Leases bool
	// RenewInterval is the time between renewals of a lease. Zero means 20 s.
	RenewInterval time.Duration
	// KeepNotReady leaves a node alone once something else has set its Ready condition to False.
	KeepNotReady bool
	// OnError, if set, hears of nodes whose status the server refused.
	OnError func(error)
}

// KWOK keeps every node of a cluster Ready, except those told to fail.
//
// It runs KWOK's node and lease controllers without the controller that joins them, because
// that one always watches and decodes every pod (kwok/pkg/kwok/controllers/controller.go).
type KWOK struct {
	client  kubernetes.Interface
	uplink  *uplink
	leases  *controllers.NodeLeaseController // nil when leases are off
	unready chan informer.Event[*corev1.Node]
	stopped <-chan struct{}

	keepNotReady bool
}

// StartKWOK manages present and future nodes until ctx ends. It does not wait for them to be Ready.
func StartKWOK(ctx context.Context, config KWOKConfig) (_ *KWOK, err error) {
	if config.Client == nil {
		return nil, errors.New("starting KWOK: Client is required")
	}
	client, err := kubernetes.NewForConfig(config.Client)
	if err != nil {
		return nil, fmt.Errorf("making KWOK's client: %w", err)
	}
	ctx, cancel := context.WithCancel(kwoklog.NewContext(ctx, kwokLogger(klog.FromContext(ctx))))
	defer func() {
		if err != nil {
			cancel()
		}
	}()
	k := &KWOK{
		client:  client,
		uplink:  newUplink(client, config.OnError),
		unready: make(chan informer.Event[*corev1.Node]),
		stopped: ctx.Done(),

		keepNotReady: config.KeepNotReady,
	}
	if err := k.startNodeController(ctx); err != nil {
		return nil, fmt.Errorf("starting KWOK's node controller: %w", err)
	}
	if config.Leases {
		if err := k.startLeaseController(ctx, cmp.Or(config.RenewInterval, defaultRenewInterval)); err != nil {
			return nil, fmt.Errorf("starting KWOK's lease controller: %w", err)
		}
	}
	if err := k.watchNodes(ctx); err != nil {
		return nil, fmt.Errorf("watching nodes for KWOK: %w", err)
	}
	return k, nil
}

func (k *KWOK) startNodeController(ctx context.Context) error {
	stages, err := lifecycle.NewLifecycle(readyStages())
	if err != nil {
		return err
	}
	controller, err := controllers.NewNodeController(controllers.NodeControllerConfig{
		TypedClient:          k.uplink,
		Lifecycle:            resources.NewStaticGetter(stages),
		PlayStageParallelism: kwokWorkers,
		FuncMap:              readyFuncs(),
	})
	if err != nil {
		return err
	}
	return controller.Start(ctx, k.unready)
}

func (k *KWOK) startLeaseController(ctx context.Context, interval time.Duration) (err error) {
	k.leases, err = controllers.NewNodeLeaseController(controllers.NodeLeaseControllerConfig{
		TypedClient:          k.uplink,
		HolderIdentity:       "kwok",
		LeaseDurationSeconds: uint(max(40, 2*interval/time.Second)),
		LeaseParallelism:     kwokWorkers,
		GetLease:             k.uplink.lastLease,
		RenewInterval:        interval,
		// Zero would mean up to 100% (apimachinery/pkg/util/wait/wait.go).
		RenewIntervalJitter: 1e-12,
	})
	if err != nil {
		return err
	}
	return k.leases.Start(ctx)
}

func (k *KWOK) watchNodes(ctx context.Context) error {
	events := make(chan informer.Event[*corev1.Node])
	go func() {
		for {
			select {
			case event := <-events:
				k.observe(ctx, event)
			case <-ctx.Done():
				return
			}
		}
	}()
	return informer.NewInformer[*corev1.Node, *corev1.NodeList](k.client.CoreV1().Nodes()).Watch(ctx, informer.Option{}, events)
}

func (k *KWOK) observe(ctx context.Context, event informer.Event[*corev1.Node]) {
	node := event.Object
	if event.Type == informer.Deleted {
		k.uplink.forget(node.Name)
		if k.leases != nil {
			k.leases.ReleaseHold(node.Name)
		}
		k.send(ctx, event)
		return
	}
	k.uplink.register(node)
	if k.leases != nil {
		k.leases.TryHold(node.Name)
	}
	if k.keepNotReady && event.Type == informer.Modified && reportsNotReady(node) {
		return
	}
	// Choosing here spares KWOK from turning every node event into JSON to test a selector.
	if needsStatus(node) {
		k.send(ctx, event)
	}
}

func (k *KWOK) send(ctx context.Context, event informer.Event[*corev1.Node]) {
	select {
	case k.unready <- event:
	case <-k.stopped:
	case <-ctx.Done():
	}
}

// Fail silences a node: once it returns, nothing is written for that node until Recover.
// The lease is renewed one last time, so the grace period runs from the moment of failure.
func (k *KWOK) Fail(ctx context.Context, node string) error {
	current, err := k.client.CoreV1().Nodes().Get(ctx, node, metav1.GetOptions{})
	if err == nil {
		err = k.uplink.setFailed(ctx, current, true)
	}
	if err != nil {
		return fmt.Errorf("failing node %s: %w", node, err)
	}
	return nil
}

// Recover ends a failure, and returns once the node is Ready.
func (k *KWOK) Recover(ctx context.Context, node string) error {
	if err := k.recover(ctx, node); err != nil {
		return fmt.Errorf("recovering node %s: %w", node, err)
	}
	return nil
}

func (k *KWOK) recover(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, recoveryWatchdog)
	defer cancel()
	nodes := k.client.CoreV1().Nodes()
	node, err := nodes.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if err := k.uplink.setFailed(ctx, node, false); err != nil {
		return err
	}
	// Read again: a change made just before the silence ended has been passed over.
	if node, err = nodes.Get(ctx, name, metav1.GetOptions{}); err != nil || !needsStatus(node) {
		return err
	}
	changes, err := nodes.Watch(ctx, metav1.ListOptions{
		FieldSelector:   fields.OneTermEqualSelector(metav1.ObjectNameField, name).String(),
		ResourceVersion: node.ResourceVersion,
	})
	if err != nil {
		return err
	}
	k.send(ctx, informer.Event[*corev1.Node]{Type: informer.Modified, Object: node})
	_, err = watchtools.UntilWithoutRetry(ctx, changes, func(event watch.Event) (bool, error) {
		if event.Type == watch.Deleted {
			return false, errors.New("the node was deleted")
		}
		node, ok := event.Object.(*corev1.Node)
		return ok && !needsStatus(node), nil
	})
	return err
}

// kwokLogger routes KWOK's lines to verbosity 4. Its logger accepts only a writer.
func kwokLogger(logger klog.Logger) *kwoklog.Logger {
	if !logger.V(4).Enabled() {
		return kwoklog.NewLogger(nil, kwoklog.LevelError)
	}
	return kwoklog.NewLogger(logWriter{logger.WithName("kwok").V(4)}, kwoklog.LevelInfo)
}

type logWriter struct{ logger klog.Logger }

func (w logWriter) Write(line []byte) (int, error) {
	w.logger.Info(string(bytes.TrimSpace(line)))
	return len(line), nil
}
