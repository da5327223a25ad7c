package scenario

import (
	"fmt"
	"slices"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/internal/trace"
)

// trace reads the rows of a workload's trace. workload is the mapping that w came from.
func (p *parser) trace(workload *source.Value, w *Workload, fleet []gpu.Spec) {
	v, before := workload.Get("trace"), len(p.Problems)
	if !p.Mapping(v, "trace", keysIn[traceForm]()...) {
		return
	}
	t := &Trace{
		IgnoreTimes: p.Bool(v.Get("ignoreTimes"), false),
		Shuffle:     p.Bool(v.Get("shuffle"), false),
		InflateTo:   p.Float(v.Get("inflateTo"), 0.001, 1000),
	}
	options := p.traceOptions(v, t)
	options.OpenEnded = w.Duration != nil
	path, data, ok := p.file(p.Require(v, "trace", "file", "jobs.csv"))
	if !ok || len(p.Problems) > before {
		return
	}
	history, err := trace.ReadJobs(path, data, options)
	if p.Merge(v.Position, err); err != nil {
		return
	}
	t.File, t.Jobs = path, history.Jobs
	w.Trace, w.Count, p.s.Notes = t, len(t.Jobs), append(p.s.Notes, history.Notes...)
	p.checkBesideTrace(workload, w, history.CountsGPUs)
	p.checkJobRequests(w, fleet)
}

func (p *parser) traceOptions(v *source.Value, t *Trace) trace.Options {
	options := trace.Options{
		Format:      source.Choice(&p.Reader, v.Get("format"), trace.CSV, traceFormats...),
		Dates:       source.Choice(&p.Reader, v.Get("dates"), "", dateOrders...),
		Decimal:     source.Choice(&p.Reader, v.Get("decimal"), "", decimalMarks...),
		SkipBadRows: source.Choice(&p.Reader, v.Get("badRows"), "refuse", badRowChoices...) == "skip",
		IgnoreTimes: t.IgnoreTimes,
		MaxRows:     MaxPods,
		Columns:     p.traceSettings(v.Get("columns"), trace.Fields()),
		Units:       p.traceSettings(v.Get("units"), trace.FieldsWithUnits()),
	}
	for _, key := range []string{"columns", "units"} {
		if stray := v.Get(key); stray != nil && options.Format != trace.CSV {
			p.Add(stray.Position, fmt.Sprintf("the %s of format %s are fixed", key, options.Format), "remove "+key+", or use format: csv")
		}
	}
	if !t.IgnoreTimes && t.Shuffle {
		p.Add(v.Get("shuffle").Position, "shuffled jobs cannot keep their times", "add ignoreTimes: true")
	}
	if !t.IgnoreTimes && t.InflateTo > 0 {
		p.Add(v.Get("inflateTo").Position, "the copies that inflateTo adds have no times", "add ignoreTimes: true")
	}
	return options
}

func (p *parser) traceSettings(v *source.Value, fields []string) map[trace.Field]trace.Setting {
	if v == nil || !p.Mapping(v, v.Key, fields...) {
		return nil
	}
	settings := map[trace.Field]trace.Setting{}
	for _, entry := range v.Items {
		setting := trace.Setting{Position: entry.Position}
		if entry.Kind != source.Null {
			setting.Text = p.String(entry)
		}
		settings[trace.Field(entry.Key)] = setting
	}
	return settings
}

// checkBesideTrace lets a workload's keys fill in what rows leave open, and refuses those that no row leaves room for.
func (p *parser) checkBesideTrace(v *source.Value, w *Workload, countsGPUs bool) {
	t := w.Trace
	all := func(has func(trace.Job) bool) bool {
		return !slices.ContainsFunc(t.Jobs, func(job trace.Job) bool { return !has(job) })
	}
	for _, clash := range []struct {
		value *source.Value
		holds bool
		cause string
	}{
		{v.Get("count"), true, "each row of the trace is one pod"},
		{v.Get("gang"), true, "the rows of a trace are separate jobs"},
		{v.Get("arrival"), !t.IgnoreTimes, "the trace has its own arrival times, unless you set ignoreTimes"},
		{v.Get("duration"), all(func(job trace.Job) bool { return job.Duration != nil }), "every row of the trace has its own duration, unless you set ignoreTimes"},
		{v.Get("cpu"), all(func(job trace.Job) bool { return job.MilliCPU != nil }), "every row of the trace has its own cpu"},
		{v.Get("memory"), all(func(job trace.Job) bool { return job.Memory != nil }), "every row of the trace has its own memory"},
		{v.Get("gpu").Get("count"), countsGPUs, "every row of the trace has its own number of GPUs"},
	} {
		if clash.value != nil && clash.holds {
			p.Add(clash.value.Position, clash.value.Key+" would have no effect: "+clash.cause, "remove "+clash.value.Key)
		}
	}
	if !countsGPUs && w.GPU != nil {
		for i := range t.Jobs {
			if t.Jobs[i].GPU == nil {
				t.Jobs[i].GPU = &trace.GPU{}
			}
			t.Jobs[i].GPU.Count = w.GPU.Count
		}
	}
	if all(func(job trace.Job) bool { return job.GPU == nil }) {
		if t.InflateTo > 0 {
			p.Add(w.LineOf("trace.inflateTo"), "no job asks for a GPU, so no number of copies reaches inflateTo", "map the column of GPUs, as in columns: {gpus: NAME}, or remove inflateTo")
		}
		p.note(w.LineOf("trace"), "no job in %s asks for a GPU; if some should, name their column with columns: {gpus: NAME}", t.File)
	}
}

// requests calls visit once for each different request of the workload, with the place that first makes it.
func (w *Workload) requests(visit func(at source.Position, request *gpu.Request)) {
	if w.Trace == nil {
		if w.GPU != nil {
			visit(w.LineOf("gpu"), w.GPU)
		}
		return
	}
	seen := map[string]bool{}
	for i := range w.Trace.Jobs {
		if job := &w.Trace.Jobs[i]; job.GPU != nil {
			if key := fmt.Sprint(*job.GPU); !seen[key] {
				seen[key] = true
				visit(source.Position{File: w.Trace.File, Line: job.Line}, w.Request(job))
			}
		}
	}
}

func (p *parser) checkJobRequests(w *Workload, fleet []gpu.Spec) {
	before := len(p.Problems)
	w.requests(func(at source.Position, request *gpu.Request) {
		for _, err := range request.Validate(fleet) {
			p.Add(at, err.Cause, err.Fix)
		}
	})
	if len(p.Problems) > before {
		w.Trace = nil
	}
}
