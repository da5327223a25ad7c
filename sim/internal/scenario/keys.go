package scenario

import (
	"fmt"
	"strings"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// keysOf finds the settings that were written, which the defaults would otherwise hide.
func keysOf(root *source.Value) map[string]source.Position {
	keys := map[string]source.Position{}
	add := func(prefix string, v *source.Value) {
		if v != nil && v.Kind == source.Map {
			for _, field := range v.Items {
				keys[prefix+field.Key] = field.Position
			}
		}
	}
	add("", root)
	add("scheduler.", root.Get("scheduler"))
	add("cluster.", root.Get("cluster"))
	add("cluster.featureGates.", root.Get("cluster").Get("featureGates"))
	for i, pool := range source.OneOrMore(root.Get("fleet")) {
		add(fmt.Sprintf("fleet[%d].", i), pool)
	}
	return keys
}

// Has says whether the file or an override gives a key such as clock, cluster.shortcuts or fleet[0].cpu.
func (s *Scenario) Has(path string) bool {
	_, written := s.Keys[path]
	return written
}

// LineOf returns the position of such a key, or else of the nearest that was written.
func (s *Scenario) LineOf(path string) source.Position {
	for ; path != ""; path = path[:max(0, strings.LastIndexAny(path, ".["))] {
		if at, written := s.Keys[path]; written {
			return at
		}
	}
	return source.Position{File: s.File, Line: 1}
}
