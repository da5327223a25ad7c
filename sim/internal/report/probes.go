package report

import (
	"cmp"
	"encoding/csv"
	"io"
	"strconv"

	"github.com/fleetsim/fleetsim/sim/result"
)

// ProbesCSV writes a row for each of a plan's runs. A figure that was not measured is an empty cell.
func ProbesCSV(w io.Writer, p *result.Plan) error {
	figure := func(v *float64) string {
		if v == nil {
			return ""
		}
		return strconv.FormatFloat(*v, 'f', -1, 64)
	}
	rows := [][]string{{"alternative", "fleet", "nodes", "gpus", "hourlyCost", "seed", "passed", "waitP99Seconds", "meanAllocatedPercent", "costPerUsedGpuHour", "outcome"}}
	for i := range p.Probes {
		probe := &p.Probes[i]
		rows = append(rows, []string{
			cell(probe.Alternative), cell(Fleet(probe)), strconv.Itoa(probe.Nodes), strconv.Itoa(probe.GPUs), figure(probe.HourlyCost),
			strconv.FormatInt(probe.Seed, 10), strconv.FormatBool(probe.Passed), figure(cmp.Or(probe.Wait, &result.Delay{}).P99Seconds),
			figure(probe.MeanAllocatedPercent), figure(probe.CostPerUsedGPUHour), cell(ProbeVerdict(probe)),
		})
	}
	return csv.NewWriter(w).WriteAll(rows)
}
