package report

import (
	"encoding/csv"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/metrics"
)

// PodsCSV writes a row for each pod. Times are seconds since the scenario's start, empty for what never happened.
func PodsCSV(w io.Writer, pods []*metrics.Pod) error {
	out := csv.NewWriter(w)
	header := []string{"pod", "namespace", "workload", "node", "devices", "submittedSeconds", "boundSeconds", "startedSeconds", "endedSeconds", "outcome", "hostIDs"}
	if err := out.Write(header); err != nil {
		return err
	}
	for _, p := range pods {
		if err := out.Write([]string{
			cell(p.Name), cell(p.Namespace), cell(p.Workload), cell(p.Node), cell(strings.Join(p.Devices, " ")),
			exactSeconds(p.Submitted), exactSeconds(p.Bound), exactSeconds(p.Started), exactSeconds(p.Ended), p.Outcome(), hostIDs(p),
		}); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

func hostIDs(p *metrics.Pod) string {
	if p.IDs == nil {
		return ""
	}
	return fmt.Sprintf("%d-%d", p.IDs.First, p.IDs.First+p.IDs.Count-1)
}

// cell keeps a spreadsheet from reading text as a formula.
func cell(text string) string {
	if text = Plain(text); text != "" && strings.ContainsAny(text[:1], "=+-@") {
		return "'" + text
	}
	return text
}

func exactSeconds(d time.Duration) string {
	if d == metrics.Never {
		return ""
	}
	return strings.TrimSuffix(strings.TrimRight(fmt.Sprintf("%d.%09d", d/time.Second, d%time.Second), "0"), ".")
}
