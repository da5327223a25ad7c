package scenario

import "github.com/fleetsim/fleetsim/nodes/gpu"

// Devices counts those of the pool's first count nodes.
func (p *Pool) Devices(count int) int { return p.sum(count, gpu.Spec.Devices) }

// ManifestPods is how many pods the imported and applied objects keep going, each at its largest.
func (s *Scenario) ManifestPods() (total int) {
	most := map[string]int{}
	for _, object := range s.Applied() {
		count := 1
		// An import holds many pods and slices, and decoding them all would take seconds.
		if object.GroupVersionKind().Group == "apps" || object.Kind == "Job" {
			count, _ = podsAtOnce(object.Typed())
		} else if object.Kind != "Pod" {
			continue
		}
		total += max(0, count-most[object.ID()])
		most[object.ID()] = max(count, most[object.ID()])
	}
	return total
}
