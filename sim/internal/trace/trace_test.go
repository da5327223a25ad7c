package trace_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/internal/trace"
)

type settings = map[trace.Field]trace.Setting

func read(text string, options trace.Options) (*trace.History, error) {
	options.MaxRows = 10
	return trace.ReadJobs("f", []byte(text), options)
}

// Each of these holds the same two jobs.
var exports = []struct {
	name, text string
	options    trace.Options
}{
	{name: "plain seconds", text: "name,submit,duration,gpus,memory\na,0,5400,2,16Gi\nb,90000,30.5,0.25,512Mi\n"},
	{name: "a mark, CRLF, header case and empty rows", text: "\ufeffName,SUBMIT Time,Duration,Num_GPUs,Mem\r\n\r\na,0,1h30m,2,16 GiB\r\n,,,,\r\nb,1d1h,30.5s,.25,0.5Gi"},
	{name: "semicolons, decimal commas and a title", text: "Jobs, March\n\nname;submit;duration;gpus;memory (GiB)\na;0;5.400;2;16\nb;90.000;30,5;0,25;0,5\n"},
	{name: "tabs and unsorted rows", text: "gpus\tname\tsubmit\tduration\tmemory_mib\n0.25\tb\t90000\t30.5\t512\n2\ta\t0\t5400\t16384\n"},
	{name: "aligned with spaces", text: "name  submit duration gpus memory\n----  ------ -------- ---- ------\n   a  0      5400     2    16Gi \n   b  90000  30.5     0.25 512Mi\n"},
	{name: "quoted groups of digits", text: "name,submit,duration,gpus,memory\na,0,\"5,400\",2,16Gi\nb,\"90,000\",30.5,0.25,512Mi\n"},
	{name: "zones that differ", text: "name,submit,duration,gpus,memory\na,2024-03-01T10:00:00Z,PT1H30M,2,16Gi\nb,2024-03-02 07:30:00-03:30,00:00:30.5,0.25,512Mi\n"},
	{name: "Unix times", text: "name,submit,duration,gpus,memory\na,1709287200,5400,2,16Gi\nb,1709377200,30.5,0.25,512Mi\n"},
	{name: "a day past 12 settles the order", text: "name,submit,duration,gpus,memory\na,3/12/2024 12:00 PM,5400,2,16Gi\nb,3/13/2024 1:00 PM,30.5,0.25,512Mi\n"},
	{name: "the user settles the order", options: trace.Options{Dates: trace.DayFirst},
		text: "name,submit,duration,gpus,memory\na,01/02/24 00:00,5400,2,16Gi\nb,02/02/24 01:00,30.5,0.25,512Mi\n"},
	{name: "waiting is not running", text: "JobID|Submit|Start|End|GPUs|ReqMem|\na|2024-03-01T00:00:00|2024-03-01T05:00:00|2024-03-01T06:30:00|2|16Gi|\nb|2024-03-02T01:00:00|2024-03-02T02:00:00|2024-03-02T02:00:30.5|0.25|512Mi|\n"},
	{name: "mapped columns and units", text: "who,at,duration,took (ms),cards,ram\na,0,x,5400000,2,16\nb,25,x,30500,0.25,0.5\n", options: trace.Options{
		Columns: settings{"name": {Text: "who"}, "submit": {Text: "AT"}, "duration": {Text: "took (ms)"}, "gpus": {Text: "cards"}},
		Units:   settings{"submit": {Text: "h"}, "memory": {Text: "Gi"}},
	}},
}

func TestExportsOfOneHistoryReadTheSame(t *testing.T) {
	want := []trace.Job{
		{Name: "a", Duration: new(90 * time.Minute), Memory: new(int64(16 << 30)), GPU: &trace.GPU{Count: 2}},
		{Name: "b", Submit: 25 * time.Hour, Duration: new(30500 * time.Millisecond), Memory: new(int64(512 << 20)), GPU: &trace.GPU{Count: 1, Milli: 250}},
	}
	for _, c := range exports {
		t.Run(c.name, func(t *testing.T) {
			history, err := read(c.text, c.options)
			require.NoError(t, err)
			for i := range history.Jobs {
				history.Jobs[i].Line = 0
			}
			assert.Equal(t, want, history.Jobs)
		})
	}
}

func TestWhatIsUnclearNamesItsRowAndColumn(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"day or month", "submit,gpus\n01/02/2024,1\n03/04/2024,1\n", `f:2: column 1 (submit): "01/02/2024" is ambiguous`},
		{"thousand or decimal", "submit;duration\n0;1.234\n", `f:2: column 2 (duration): "1.234" is ambiguous: it may be 1.234 or 1234`},
		{"hours or minutes", "submit,duration\n0,10:30\n", `f:2: column 2 (duration): "10:30" is ambiguous`},
		{"memory without a unit", "submit,memory\n0,16\n1,32\n", `f:2: column 2 (memory): "16" has no unit`},
		{"milliseconds", "submit\n1709287200000\n", "f:2: column 1 (submit): \"1709287200000\" is too large"},
		{"spreadsheet days", "submit,gpus\n45352.5,1\n45353.25,1\n", "f:2: column 1 (submit) is ambiguous"},
		{"zoned and local times", "submit,gpus\n2024-03-01T10:00:00Z,1\n2024-03-01 11:00,1\n", "f:3: column 1 (submit): \"2024-03-01 11:00\" is a time without a zone"},
		{"two columns for one field", "submit,gpus,gpu count\n0,1,1\n", "f:1: columns 2"},
		{"no submissions", "when,gpus\n0,1\n", "f:1: no column says when"},
		{"one and a half cards", "submit,gpus\n0,1.5\n", `f:2: column 2 (gpus): "1.5" is not a whole number`},
		{"a negative duration", "submit,duration\n0,-5\n", `f:2: column 2 (duration): "-5" is negative`},
		{"an end before the start", "submit,end\n10,5\n", "f:2: column 2 (end): \"5\" is before"},
		{"a job without an end", "submit,end\n0,5\n1,Unknown\n", "f:3: column 2 (end): there is no value"},
		{"a cell too many", "name,submit\na,0\nb,c,1\n", "f:3: this row has 3 cells"},
		{"a stray quote", "submit,name\n0,\"a\n1,b\n2,c\n", "f:2: a quote opens"},
		{"a row of totals", "name,submit,gpus\na,0,1\nTotal,,1\n", "f:3: this row is a total"},
		{"no rows", "submit,gpus\n", "f:1: there are no rows"},
		{"too many rows", "submit\n1\n1\n1\n1\n1\n1\n1\n1\n1\n1\n1\n", "f:12: the file has more rows than the limit"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := read(c.text, trace.Options{})
			var problems source.Problems
			require.ErrorAs(t, err, &problems)
			require.Len(t, problems, 1)
			assert.ErrorContains(t, err, c.want)
			assert.NotEmpty(t, problems[0].Fix)
		})
	}
}

func TestNoRowOrColumnIsLeftOutInSilence(t *testing.T) {
	history, err := read("March\nsubmit,duration,gpus,user\n0,500,1,u\nsubmit,duration,gpus,user\n1,soon,1,u\n2,500,,u\n", trace.Options{SkipBadRows: true})
	require.NoError(t, err)
	assert.Len(t, history.Jobs, 2)
	var messages []string
	for _, note := range history.Notes {
		messages = append(messages, note.Message)
	}
	assert.ElementsMatch(t, []string{
		"f: these columns are not used: user", "f: 1 row above the header, read as a title (line 1)", "f: 1 row left out as a repeat of the header (line 4)",
		"f: 1 row left out for a mistake in duration (line 5)", "f: 1 row without gpus, given no GPU (line 6)",
	}, messages)
}

func TestDurationsThatLookLikeHoursAreNoted(t *testing.T) {
	for text, wantNote := range map[string]bool{
		"submit,duration\n0,1.5\n0,4\n0,72\n":     true,
		"submit,duration\n0,5\n0,600\n":           false,
		"submit,duration\n0,5s\n0,9s\n":           false,
		"submit,duration\n0,00:00:05\n":           false,
		"submit,duration (s)\n0,1.5\n0,4\n0,72\n": false,
	} {
		history, err := read(text, trace.Options{})
		require.NoError(t, err)
		if !wantNote {
			assert.Empty(t, history.Notes, text)
		} else if assert.Len(t, history.Notes, 1) {
			assert.Contains(t, history.Notes[0].Message, "the numbers in duration are read as seconds")
		}
	}
}

func TestAlibabaPods(t *testing.T) {
	const full = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,creation_time,deletion_time,scheduled_time\n" +
		"p0,2500,0,0,0,nan,BE,Pending,7,7,\np1,8000,1024,1,370,T4|G2|T4,LS,Running,20,80,25\np2,1000,1,4,1000,,LS,Failed,30,31,30\n"
	history, err := read(full, trace.Options{Format: trace.Alibaba2023})
	require.NoError(t, err)
	assert.Equal(t, []trace.Job{
		{Name: "p0", Line: 2, Submit: 7 * time.Second, Duration: new(time.Duration(0)), MilliCPU: new(int64(2500)), Memory: new(int64(0))},
		{Name: "p1", Line: 3, Submit: 20 * time.Second, Duration: new(time.Minute), MilliCPU: new(int64(8000)), Memory: new(int64(1 << 30)), GPU: &trace.GPU{Count: 1, Milli: 370, Models: []string{"G2", "T4"}}},
		{Name: "p2", Line: 4, Submit: 30 * time.Second, Duration: new(time.Second), MilliCPU: new(int64(1000)), Memory: new(int64(1 << 20)), GPU: &trace.GPU{Count: 4}},
	}, history.Jobs)

	const untimed = "name,cpu_milli,memory_mib,num_gpu,gpu_milli\np0,1000,1,2,1000\n"
	_, err = read(untimed, trace.Options{Format: trace.Alibaba2023})
	require.ErrorContains(t, err, "ignoreTimes: true")
	history, err = read(untimed, trace.Options{Format: trace.Alibaba2023, IgnoreTimes: true})
	require.NoError(t, err)
	assert.Equal(t, int64(2000), history.Jobs[0].MilliGPUs())
}

func TestAlibabaNodes(t *testing.T) {
	const header = "sn,cpu_milli,memory_mib,gpu,model\n"
	machines, _, err := trace.ReadMachines("f", []byte(header+"n0,16000,1024,0,\nn1,48000,2048,4,G9\n"), 10)
	require.NoError(t, err)
	assert.Equal(t, []trace.Machine{{Name: "n0", Line: 2, MilliCPU: 16000, Memory: 1 << 30}, {Name: "n1", Line: 3, MilliCPU: 48000, Memory: 2 << 30, GPUs: 4, Model: "G9"}}, machines)

	_, _, err = trace.ReadMachines("f", []byte(header+"n0,16000,1024,2,\nn0,0,1,0,\n"), 10)
	assert.ErrorContains(t, err, "f:2: column 5 (model): there is no value")
	assert.ErrorContains(t, err, `f:3: column 1 (sn): "n0" is also on line 2`)
	assert.ErrorContains(t, err, "f:3: column 2 (cpu_milli)")
}

func TestInflation(t *testing.T) {
	var jobs []*trace.Job
	for i := range 10 {
		jobs = append(jobs, &trace.Job{Name: fmt.Sprint(i), GPU: &trace.GPU{Count: 1, Milli: 500}})
	}
	random := rand.New(rand.NewPCG(1, 2))

	grown, ok := trace.Inflate(jobs, 13_200, 100, random)
	require.True(t, ok)
	assert.Len(t, grown, 26, "a 27th half card would pass 13.2")
	assert.Equal(t, jobs, grown[:10], "copies come after the originals")

	shrunk, ok := trace.Inflate(jobs, 2_200, 100, random)
	require.True(t, ok)
	assert.Len(t, shrunk, 4)

	_, ok = trace.Inflate(jobs, 1_000_000, 100, random)
	assert.False(t, ok)
}

func FuzzReadJobs(f *testing.F) {
	for _, c := range exports {
		f.Add(c.text, false)
	}
	f.Fuzz(func(t *testing.T, text string, skip bool) {
		history, err := read(text, trace.Options{SkipBadRows: skip})
		if err != nil {
			require.ErrorAs(t, err, new(source.Problems))
			return
		}
		var last time.Duration
		for _, job := range history.Jobs {
			require.GreaterOrEqual(t, job.Submit, last)
			require.True(t, job.Duration == nil || *job.Duration >= 0)
			require.GreaterOrEqual(t, job.MilliGPUs(), int64(0))
			last = job.Submit
		}
	})
}

func FuzzAlibaba(f *testing.F) {
	f.Add("sn,cpu_milli,memory_mib,gpu,model\nn0,64000,262144,2,T4\nn1,32000,1024,0,\n")
	f.Add("name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time\np0,1000,512,1,250,T4|A10,0,60\n")
	f.Fuzz(func(t *testing.T, text string) {
		machines, _, err := trace.ReadMachines("f", []byte(text), 10)
		if err != nil {
			require.ErrorAs(t, err, new(source.Problems))
		}
		for _, machine := range machines {
			require.True(t, machine.MilliCPU > 0 && machine.Memory > 0 && machine.GPUs >= 0, "%+v", machine)
		}
		if _, err := read(text, trace.Options{Format: trace.Alibaba2023}); err != nil {
			require.ErrorAs(t, err, new(source.Problems))
		}
	})
}
