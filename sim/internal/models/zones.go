package models

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	nodetopology "k8s.io/component-helpers/node/topology"
)

// NodeTiming holds the node lifecycle controller's settings, which its model shares.
type NodeTiming struct {
	MonitorPeriod, GracePeriod time.Duration
	// TaintInterval separates the NoExecute taints in a zone, and SlowTaintInterval does so in a
	// large zone that is mostly down.
	TaintInterval, SlowTaintInterval time.Duration
	LargeZone                        int
	UnhealthyShare                   float32
}

// StockNodeTiming is kube-controller-manager's default.
var StockNodeTiming = NodeTiming{
	MonitorPeriod:     5 * time.Second,
	GracePeriod:       50 * time.Second,
	TaintInterval:     10 * time.Second,
	SlowTaintInterval: 100 * time.Second,
	LargeZone:         50,
	UnhealthyShare:    0.55,
}

const excludeFromDisruptionLabel = "node.kubernetes.io/exclude-disruption"

// zoneRules is what the controller makes of the fleet's health (handleDisruption in
// pkg/controller/nodelifecycle/node_lifecycle_controller.go).
type zoneRules struct {
	// allDown makes it blame its own connection, and take its NoExecute taints back.
	allDown bool
	// interval is zero for a zone in which it taints nothing.
	interval map[string]time.Duration
}

func (t NodeTiming) rules(nodes []*corev1.Node, down func(*corev1.Node) bool) zoneRules {
	type census struct{ size, down int }
	zones := map[string]census{}
	for _, node := range nodes {
		key := nodetopology.GetZoneKey(node)
		zone := zones[key]
		if _, excluded := node.Labels[excludeFromDisruptionLabel]; !excluded {
			zone.size++
			if down(node) {
				zone.down++
			}
		}
		zones[key] = zone
	}
	rules := zoneRules{allDown: true, interval: map[string]time.Duration{}}
	for key, zone := range zones {
		rules.allDown = rules.allDown && zone.down == zone.size
		mostlyDown := zone.down > 2 && zone.down < zone.size && float32(zone.down)/float32(zone.size) >= t.UnhealthyShare
		switch {
		case !mostlyDown:
			rules.interval[key] = t.TaintInterval
		case zone.size > t.LargeZone:
			rules.interval[key] = t.SlowTaintInterval
		}
	}
	if rules.allDown {
		clear(rules.interval)
	}
	return rules
}
