package replay

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/apply"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/fleet"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/internal/timeline"
)

// prepare does all that comes before time zero. The fleet comes last, so that a mistake in the
// input is reported without waiting for it.
func (r *run) prepare(ctx context.Context) (err error) {
	if r.timeline, err = timeline.Build(r.Scenario); err != nil {
		return err
	}
	if err := r.checkSettings(); err != nil {
		return err
	}
	if err := r.readStages(); err != nil {
		return err
	}
	if err := r.startWebhooks(); err != nil {
		return err
	}
	if err := r.startSigner(ctx); err != nil {
		return err
	}
	if r.cluster, err = r.startCluster(ctx); err != nil {
		return r.blameSettings(err)
	}
	if r.applier, err = apply.New(r.cluster.AdminConfig); err != nil {
		return err
	}
	if r.fleet, err = fleet.New(r.cluster, r.Scenario, r.catchUp, r.followUpSoon); err != nil {
		return err
	}
	r.stage("applying the manifests")
	if err := r.setUp(ctx); err != nil || r.ValidateOnly {
		return err
	}
	if err := r.startPeer(ctx); err != nil {
		return err
	}
	r.stage("creating the fleet")
	return r.buildFleet(ctx)
}

func (r *run) setUp(ctx context.Context) error {
	if r.cluster.DRA {
		for _, class := range gpu.Classes() {
			if _, err := r.cluster.Admin.ResourceV1().DeviceClasses().Create(ctx, class, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
				return fmt.Errorf("creating DeviceClass %s: %w", class.Name, err)
			}
		}
	}
	if err := r.restoreImport(ctx); err != nil {
		return err
	}
	if err := createNamespaces(ctx, r.cluster.Admin, r.timeline.Namespaces); err != nil {
		return err
	}
	// Each step adds the problems that it finds, so that they are reported together.
	var problems source.Problems
	for _, step := range []func(context.Context, *source.Problems) error{
		r.registerWebhooks, r.applyManifests, r.applyGenerated, r.enforce, r.tryLaterManifests, r.tryWorkloads, r.tryPools, r.startStages,
	} {
		if err := step(ctx, &problems); err != nil {
			return err
		}
	}
	r.reviewManifests()
	return problems.Err()
}

func createNamespaces(ctx context.Context, client kubernetes.Interface, names []string) error {
	for _, name := range names {
		_, err := client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("creating namespace %s: %w", name, err)
		}
	}
	return nil
}

// enforce returns once the controllers have seen what was applied, and admission has too.
func (r *run) enforce(ctx context.Context, _ *source.Problems) error {
	if err := r.cluster.Ledger.Wait(ctx); err != nil {
		return err
	}
	return r.cluster.AwaitAdmission(ctx)
}

// warmUps is how many dry runs a workload's pod gets, so that no measured pod is the first to
// take its path through the policies.
const warmUps = 3

var dryRun = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}

func (r *run) tryWorkloads(ctx context.Context, problems *source.Problems) error {
	for i := range r.timeline.Tracks {
		track := &r.timeline.Tracks[i]
		if len(track.Arrivals) == 0 {
			continue
		}
		pod := track.Pod(0)
		var err error
		for range warmUps {
			_, err = r.cluster.Submitter.CoreV1().Pods(pod.Namespace).Create(ctx, pod, dryRun)
		}
		if err != nil && !apply.Denied(pod, err) {
			if err := blame(problems, workloadSubject(track), err); err != nil {
				return err
			}
		}
	}
	return nil
}

func workloadSubject(track *timeline.Track) apply.Subject {
	return apply.Subject{Name: "a pod of workload " + track.Workload.Name, LineOf: track.Workload.PodLineOf}
}

func subjectAt(name string, at source.Position) apply.Subject {
	return apply.Subject{Name: name, LineOf: func(string) source.Position { return at }}
}

func (r *run) tryPools(ctx context.Context, problems *source.Problems) error {
	for i := range r.Scenario.Fleet {
		pool := &r.Scenario.Fleet[i]
		if r.Scenario.PeakCount(pool) == 0 {
			continue
		}
		node := pool.Node(0)
		_, err := r.cluster.Admin.CoreV1().Nodes().Create(ctx, fleet.Object(node), dryRun)
		if err == nil && node.GPU != nil {
			for _, slice := range node.GPU.Slices(node.Name) {
				if _, err = r.cluster.Admin.ResourceV1().ResourceSlices().Create(ctx, slice, dryRun); err != nil {
					break
				}
			}
		}
		if err := blame(problems, subjectAt("a node of pool "+pool.Name, pool.Position), err); err != nil {
			return err
		}
	}
	return nil
}

// blame records the server's refusal as problems. It returns an error that is not the input's fault.
func blame(problems *source.Problems, subject apply.Subject, err error) error {
	if err == nil {
		return nil
	}
	found := apply.Problems(subject, err)
	if len(found) == 0 {
		return fmt.Errorf("sending %s: %w", subject.Name, err)
	}
	*problems = append(*problems, found...)
	return nil
}

func (r *run) buildFleet(ctx context.Context) error {
	c := r.cluster
	if err := r.finished.watch(c); err != nil {
		return err
	}
	if err := c.StartDiscovering(); err != nil {
		return err
	}
	if err := r.fleet.Build(ctx); err != nil {
		return err
	}
	if err := c.Ledger.Wait(ctx); err != nil {
		return err
	}
	started := &event.Started{FleetReady: time.Since(r.Launched), Shortcuts: c.Shortcuts()}
	for _, track := range r.timeline.Tracks {
		started.PlannedPods += len(track.Arrivals)
	}
	if err := c.AwaitAdmission(ctx); err != nil {
		return err
	}
	r.setUpWrites = c.Ledger.Writes()
	r.emit(event.Record{Started: started})
	c.Clock.Start()
	return nil
}
