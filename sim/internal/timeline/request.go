package timeline

import "github.com/fleetsim/fleetsim/nodes/gpu"

// Request is what pod i asks of the cards through the workload's gpu key or its trace, or nil.
func (t *Track) Request(i int) *gpu.Request {
	if job := t.Arrivals[i].job; job != nil {
		return t.Workload.Request(job)
	}
	return t.Workload.GPU
}
