package remote

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fleetsim/fleetsim/sim/internal/apply"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// playable are the events that need nothing but the API.
var playable = []scenario.EventKind{
	scenario.TaintDevices, scenario.UntaintDevices, scenario.DrainNodes, scenario.RecoverNodes,
	scenario.ScaleFleet, scenario.Apply, scenario.Delete, scenario.Expect,
}

// Check refuses what can be done on no cluster but the embedded one.
func Check(s *scenario.Scenario) error {
	const embedded = ", or run without --against"
	var problems source.Problems
	if s.Clock == scenario.VirtualClock {
		problems.Add(s.LineOf("clock"), "another control plane cannot be put on the virtual clock", "add --set clock=real"+embedded)
	}
	if s.Has("import") {
		problems.Add(s.LineOf("import"), "an imported cluster cannot be restored onto another control plane", "remove it"+embedded)
	}
	if s.Scheduler.Config != nil {
		problems.Add(s.LineOf("scheduler.config"), "a run cannot configure another control plane's scheduler", "give that scheduler the configuration and remove it here"+embedded)
	}
	for _, key := range []string{"webhooks", "cluster.callWebhooks", "cluster.signer", "tokens", "cluster.peer", "reads"} {
		if s.Has(key) {
			problems.Add(s.LineOf(key), key+" needs fleetsim's own API server", "remove it"+embedded)
		}
	}
	for _, key := range s.KubeletKeys() {
		problems.Add(s.LineOf(key), key+" needs fleetsim's own kubelets", "remove it"+embedded)
	}
	for _, e := range s.Events {
		if !slices.Contains(playable, e.Kind) {
			problems.Add(e.Position, string(e.Kind)+" needs fleetsim's own nodes, and those of another control plane are run by its KWOK", "remove the event"+embedded)
		}
	}
	return problems.Err()
}

// confinement refuses what would reach the nodes or devices that the cluster had before.
func (v *survey) confinement() {
	if !v.target.Shared {
		return
	}
	s := v.scenario
	own := map[string]bool{}
	for _, object := range s.Applied() {
		if apply.KindOf(object) == apply.Node {
			own[object.Name] = true
		}
	}
	foreign := func(node string) bool {
		pool, i := s.PoolOf(node)
		return !own[node] && (pool == nil || i >= s.PeakCount(pool))
	}
	pinned := func(at source.Position, node string) {
		if node != "" && foreign(node) {
			v.Add(at, "nodeName "+node+" is not a node of the scenario", "name one of its nodes, or remove nodeName")
		}
	}
	for _, w := range s.Workloads {
		if w.Template != nil {
			pinned(w.PodLineOf("spec.nodeName"), w.Template.Spec.NodeName)
		}
	}
	for _, object := range s.Applied() {
		var body unstructured.Unstructured
		if body.UnmarshalJSON(object.JSON) != nil {
			continue
		}
		text := func(path ...string) (string, source.Position) {
			value, _, _ := unstructured.NestedString(body.Object, path...)
			return value, object.LineOf(strings.Join(path, "."))
		}
		if path, ok := podTemplates[apply.KindOf(object)]; ok || object.Kind == "ResourceSlice" {
			node, at := text(slices.Concat(path, []string{"spec", "nodeName"})...)
			pinned(at, node)
		}
		if pool, at := text("spec", "deviceSelector", "pool"); object.Kind == "DeviceTaintRule" && foreign(pool) {
			v.Add(at, object.ID()+" could taint devices that the cluster had before", "set deviceSelector.pool to a node of the scenario, or use a taintDevices event")
		}
	}
}

// noteSettings says which parts of the scenario are up to the cluster.
func (v *survey) noteSettings() {
	s, t := v.scenario, v.target
	v.note(externalCluster, "the cluster's own scheduler, settings and KWOK stages made these figures, and its admission times, work counts and memory cannot be seen. "+
		"It counted as settled after %s without a change (%s while a pod had not been tried or started), which is part of simulatedSeconds and delays whatever comes `after`",
		t.Quiet, t.Patience())
	if t.Shared {
		v.note(externalCluster, "the cluster has nodes or pods of its own, which are not counted; a taint and a node selector kept them apart from the scenario's")
	}
	unheeded := func(path string) {
		v.note(unhonoured, "%s: %s has no effect on another control plane", s.LineOf(path), path)
	}
	for _, path := range []string{"scheduler.profile", "cluster.emulatedVersion", "cluster.clientLimits", "cluster.shortcuts", "images"} {
		if s.Has(path) {
			unheeded(path)
		}
	}
	for i := range s.Fleet {
		for _, key := range []string{"imagePull", "userNamespaces"} {
			if path := fmt.Sprintf("fleet[%d].%s", i, key); s.Has(path) {
				unheeded(path)
			}
		}
	}
	if gates := s.FeatureGates(); len(gates) > 0 {
		var settings []string
		for _, gate := range slices.Sorted(maps.Keys(gates)) {
			settings = append(settings, fmt.Sprintf("%s=%t", gate, gates[gate]))
		}
		v.note(unhonoured, "%s: a run cannot set another control plane's feature gates; start it with %s", s.LineOf("cluster.featureGates"), strings.Join(settings, ","))
	}
	for _, object := range s.Applied() {
		if object.Kind == "Job" {
			v.note(unhonoured, "%s: KWOK's stock stages complete the pods of %s at once, whatever their duration", object.Position, object.ID())
		}
	}
}
