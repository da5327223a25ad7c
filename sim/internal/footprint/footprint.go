// Package footprint estimates the memory that a run needs from the scenario's counts. It is pure.
package footprint

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fleetsim/fleetsim/sim/internal/machine"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// noteKind is the kind of the finding about a run that may not fit.
const noteKind = "memory"

// Estimate is the memory of one run.
type Estimate struct {
	// Likely is the best guess, and Least what the run needs whatever happens in it. Both are bytes.
	Likely, Least int64
	// largest is the part of the scenario that takes the most.
	largest part
}

// part is a pool, a workload or the manifests.
type part struct {
	at        source.Position
	what, fix string
	// sure counts only what is bound to exist at one moment with all else that is sure.
	likely, sure int64
}

// Of estimates a run of the scenario.
func Of(s *scenario.Scenario) Estimate {
	parts := []part{manifests(s)}
	for i := range s.Fleet {
		parts = append(parts, pool(s, i))
	}
	var finished int64
	for i := range s.Workloads {
		w := &s.Workloads[i]
		pods := podsOf(s, w)
		each := int64(livePodBytes)
		if w.GPU == nil && w.Trace == nil && w.Template == nil {
			each = plainPodBytes
		}
		finished += pods.all - pods.atOnce
		parts = append(parts, part{
			at: w.LineOf("count"), what: fmt.Sprintf("the workload %s, with %d pods at once", w.Name, pods.atOnce),
			fix:    "use fewer pods, or give them a duration and an arrival rate",
			likely: pods.atOnce*each + pods.all*recordBytes, sure: pods.sure * each,
		})
	}
	likely, sure := fixedBytes+min(finished, finishedKept)*finishedPodBytes, int64(fixedBytes)
	for _, p := range parts {
		likely, sure = likely+p.likely, sure+p.sure
	}
	return Estimate{likely, sure * surePercent / 100, slices.MaxFunc(parts, func(a, b part) int { return cmp.Compare(a.likely, b.likely) })}
}

func pool(s *scenario.Scenario, index int) part {
	p := &s.Fleet[index]
	peak := s.PeakCount(p)
	size := func(count int) int64 { return int64(count)*nodeBytes + int64(p.Devices(count))*deviceBytes }
	fix := "use fewer nodes"
	if p.GPU != nil && p.GPU.Devices() > p.GPU.Count && len(p.GPU.Layout) == 0 {
		fix += ", or give the pool a fixed MIG layout"
	}
	return part{
		at: s.LineOf(fmt.Sprintf("fleet[%d].count", index)), what: fmt.Sprintf("the pool %s, with %d nodes and %d devices", p.Name, peak, p.Devices(peak)),
		fix: fix, likely: size(peak), sure: size(p.Count),
	}
}

func manifests(s *scenario.Scenario) part {
	var stored int64
	for _, object := range slices.Concat(s.Import.Objects, s.Manifests) {
		size := int64(len(object.JSON)) * manifestFactor
		if object.Kind == "Node" {
			size = max(size, nodeBytes)
		}
		stored += size
	}
	key := "manifests"
	if len(s.Import.Objects) > len(s.Manifests) {
		key = "import"
	}
	pods := int64(s.ManifestPods())
	return part{
		at: s.LineOf(key), what: fmt.Sprintf("the %s, with %d pods at once", key, pods), fix: "use fewer objects or replicas",
		likely: stored + pods*livePodBytes, sure: stored,
	}
}

// Refusal is a source.Problems if the run surely cannot fit, and otherwise nil.
func (e Estimate) Refusal(m machine.Memory) error {
	if m.Total == 0 || e.Least <= m.Total {
		return nil
	}
	return source.Problems{{
		Position: e.largest.at,
		Cause: fmt.Sprintf("the run needs about %s of memory, and %s allows %s; the largest part is %s",
			gibibytes(e.Likely), m.Owner, gibibytes(m.Total), e.largest.what),
		Fix: fmt.Sprintf("%s; to try it anyway, set %s=%dGi", e.largest.fix, machine.MemoryVariable, e.Likely>>30+1),
	}}
}

// Warning reports whether the run may not fit in what is free, and says so.
func (e Estimate) Warning(m machine.Memory) (source.Note, bool) {
	if m.Total == 0 || e.Likely <= m.Free {
		return source.Note{}, false
	}
	return source.Note{Kind: noteKind, Message: fmt.Sprintf("%s: the run needs about %s of memory, and only %s is free, so it may be slow or be killed; the largest part is %s",
		e.largest.at, gibibytes(e.Likely), gibibytes(m.Free), e.largest.what)}, true
}

func gibibytes(bytes int64) string { return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30)) }
