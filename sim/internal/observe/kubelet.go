package observe

import (
	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/sim/internal/event"
)

// KubeletReported logs what a kubelet did.
func (o *Observer) KubeletReported(report host.Report) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.frozen {
		return
	}
	record := &event.Kubelet{Report: report}
	if report.Pod != nil {
		p := o.lookUp(report.Pod)
		if !p.submitted { // The kubelet's handler can be ahead of ours.
			o.submitted(p, o.vacancy(p.Workload), o.config.Clock.Elapsed())
		}
		record.Pod, record.Report.Pod = p.ID, nil
	}
	o.Emit(event.Record{Kubelet: record})
}
