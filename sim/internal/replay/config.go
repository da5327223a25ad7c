package replay

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/fleetsim/fleetsim/apiserver"
	"github.com/fleetsim/fleetsim/scheduler"
	"github.com/fleetsim/fleetsim/sim/internal/apply"
	"github.com/fleetsim/fleetsim/sim/internal/cluster"
	"github.com/fleetsim/fleetsim/sim/internal/controllers"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/models"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// patience is the watchdog's. It outlasts one pod's search by upstream's plugin on a large MIG fleet.
const patience = 3 * time.Minute

func (r *run) clusterConfig() cluster.Config {
	s := r.Scenario
	needs := needsOf(s, r.Serve)
	return cluster.Config{
		Dir: r.Dir, Logger: r.Logger, Seed: s.Seed, Virtual: r.virtual(),
		FeatureGates: s.FeatureGates(), EmulatedVersion: s.Cluster.EmulatedVersion,
		Shortcuts: s.Cluster.Shortcuts, StockLimits: s.Cluster.ClientLimits == scenario.StockLimits,
		Profile: scheduler.Profile(s.Scheduler.Profile), SchedulerConfig: s.Scheduler.Config,
		Needs: needs, NodesFail: hasEvent(s, scenario.FailNodes),
		NodeTiming: ptr.Deref(r.NodeTiming, models.StockNodeTiming), Patience: patience,
		Staged: r.staged, Emit: r.emit, Evicted: r.evicted, QuotaRefused: r.quotaRefused, CallWebhook: r.callableWebhooks(),
		SignerSocket: r.signerSocket(), Pair: r.pair(),
		Registry: s.Registry, HostOf: s.HostOf,
		DefaultStorageClass: needs.Volumes && !needs.Restores && !needs.Uses("storage.k8s.io", "StorageClass") && !needs.Uses("", "PersistentVolume"),
		Attaches:            slices.ContainsFunc(s.Fleet, func(pool scenario.Pool) bool { return pool.Host.Driver.Attach > 0 }),
		HourlyCost: func(node, _ string) *float64 {
			if pool, _ := s.PoolOf(node); pool != nil {
				return pool.HourlyCost
			}
			return nil
		},
	}
}

func hasEvent(s *scenario.Scenario, kind scenario.EventKind) bool {
	return slices.ContainsFunc(s.Events, func(e scenario.Event) bool { return e.Kind == kind })
}

func needsOf(s *scenario.Scenario, open bool) controllers.Needs {
	needs := controllers.Needs{Kinds: sets.New[schema.GroupKind](), Open: open}
	needs.Volumes = s.UsesVolumeClaims()
	needs.Restores = len(s.Import.Objects) > 0
	for _, object := range s.Applied() {
		needs.Kinds.Insert(apply.KindOf(object))
	}
	for _, e := range s.Events {
		for _, object := range e.Delete {
			needs.Kinds.Insert(apply.KindOf(object))
		}
	}
	needs.NodeTaints = hasEvent(s, scenario.FailNodes) || slices.ContainsFunc(s.Manifests, isStage) || needs.Uses("", "Node")
	needs.DeviceTaints = hasEvent(s, scenario.TaintDevices) || needs.Uses(resourcev1.GroupName, "ResourceSlice", "DeviceTaintRule")
	for _, pool := range s.Fleet {
		needs.NodeTaints = needs.NodeTaints || slices.ContainsFunc(pool.Taints, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectNoExecute })
		needs.DeviceTaints = needs.DeviceTaints || pool.Failures != nil || pool.GPU != nil && len(pool.GPU.Taints) > 0
	}
	return needs
}

// checkSettings judges what needs Kubernetes' code but no server.
func (r *run) checkSettings() error {
	s := r.Scenario
	var problems source.Problems
	for gate, why := range scheduler.UnsupportedGates(r.virtual()) {
		if setting := s.Cluster.Gates[gate]; setting.Enabled {
			problems.Add(setting.Position, "feature gate "+gate+" cannot be on: "+why, "remove it from cluster.featureGates")
		}
	}
	if s.Scheduler.Config == nil {
		return problems.Err()
	}
	unhonoured, err := scheduler.Unhonoured(s.Scheduler.Config, r.virtual())
	if err = cmp.Or(scheduler.CheckConfiguration(s.Scheduler.Config), err); err != nil {
		problems.Add(s.Scheduler.ConfigLineOf(fieldIn(err)), "scheduler.config: "+err.Error(), "change the KubeSchedulerConfiguration as the message asks")
	}
	for _, message := range unhonoured {
		r.emit(event.Record{Finding: &event.Finding{Kind: "unhonouredSetting", Message: message}})
	}
	return problems.Err()
}

// fieldPath matches the field in upstream's decoding and validation errors.
var fieldPath = regexp.MustCompile(`unknown field "([^"]+)"|([\w.\[\]]+): (?:Invalid|Required|Unsupported|Duplicate|Forbidden)`)

func fieldIn(err error) string {
	if match := fieldPath.FindStringSubmatch(err.Error()); match != nil {
		return match[1] + match[2]
	}
	return ""
}

// blameSettings turns a failure to start into a problem, if a setting caused it.
func (r *run) blameSettings(err error) error {
	s := r.Scenario
	var gate *apiserver.GateError
	switch {
	case errors.As(err, &gate):
		at := cmp.Or(s.Cluster.Gates[gate.Gate].Position, source.Position{File: s.File, Line: 1})
		return source.Problems{{Position: at, Cause: gate.Error(), Fix: "correct or remove it in cluster.featureGates"}}
	case s.Cluster.Signer != nil && s.Cluster.Signer.Socket != "" && strings.Contains(err.Error(), "external-jwt-signer"):
		return signerProblem(s.Cluster.Signer, err)
	case errors.Is(err, cluster.ErrScheduler) && s.Scheduler.Config != nil:
		return source.Problems{{Position: s.Scheduler.ConfigPosition, Cause: err.Error(), Fix: "change the KubeSchedulerConfiguration as the message asks"}}
	}
	return err
}
