package expect

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/result"
)

func sample() *result.Result {
	return &result.Result{
		Clock: result.VirtualClock,
		Pods:  result.Pods{Submitted: 10, Running: 9, Pending: 1},
		Wait:  result.Delay{Count: 10, Unfinished: 1, P50Seconds: new(600.0)},
		Admission: result.Admission{Policies: map[string]result.Policy{
			"team-label": {Mutated: 10}, "limits": {Mutated: 4},
		}},
		Scheduler: result.Scheduler{Delegated: map[string]int64{"gang": 3}},
		Workloads: map[string]result.Workload{"chat": {Pods: result.Pods{Running: 9}}},
		Pending:   []result.Pending{{Workload: "chat", Count: 1, Cause: "exhausted"}},
	}
}

func TestJudge(t *testing.T) {
	for name, c := range map[string]struct {
		text         string
		wantPassed   bool
		wantObserved string
	}{
		"a double equals an integer":           {"wait.p50Seconds == 600", true, "wait.p50Seconds = 600"},
		"an integer differs from a double":     {"pods.running != 9.0", false, "pods.running = 9"},
		"ordering mixes them too":              {"pods.running > 8.5 && wait.p50Seconds < 601", true, "pods.running = 9, wait.p50Seconds = 600"},
		"so does arithmetic":                   {"pods.running >= 0.9 * pods.submitted + 1 - 1", true, "pods.running = 9, pods.submitted = 10"},
		"and membership":                       {"wait.p50Seconds in [300, 600]", true, "wait.p50Seconds = 600"},
		"division does not truncate":           {"pods.pending / pods.submitted < 0.05", false, "pods.pending = 1, pods.submitted = 10"},
		"integers keep their remainder":        {"(pods.running + 1) % 5 == 0", true, "pods.running = 9"},
		"a map is read by index":               {`admission.policies["team-label"].mutated == 10`, true, `admission.policies["team-label"].mutated = 10`},
		"or by dot":                            {"workloads.chat.pods.running == 9 && scheduler.delegated.gang == 3", true, "workloads.chat.pods.running = 9, scheduler.delegated.gang = 3"},
		"a map is walked in order":             {"admission.policies.all(n, admission.policies[n].mutated > 0)", true, `admission.policies.limits.mutated = 4, admission.policies["team-label"].mutated = 10`},
		"a key can be asked for":               {`"chat" in workloads && !has(workloads.other)`, true, "size(workloads) = 1"},
		"a list shows the items read":          {`pending.exists(p, p.cause.contains("haus"))`, true, `pending[0].cause = "exhausted"`},
		"an empty list shows its size":         {`findings.exists(f, f.kind == "saturated")`, false, "size(findings) = 0"},
		"a list can be filtered and counted":   {`size(pending.filter(p, p.count == 1.0)) == 1`, true, "pending[0].count = 1"},
		"a null fails and says why":            {"wait.p99Seconds < 300", false, "wait.p99Seconds is null: it lands on a pod that is not bound to a node (1 of 10)"},
		"a null fails beside something true":   {"admission.p99Ms < 20 || true", false, "admission.p99Ms is null: the virtual clock measures no speeds or latencies; use clock: real"},
		"a null is not merely unequal":         {"gpu.allocatedPercent != 0", false, "gpu.allocatedPercent is null: the fleet has no GPUs"},
		"a null at the top level fails too":    {"wallSeconds < 5", false, "wallSeconds is null: it is known only once the run has finished"},
		"a workload's null has its own reason": {"workloads.chat.startup.maxSeconds < 5", false, "workloads.chat.startup.maxSeconds is null: no pod was bound to a node"},
		"has guards against a null":            {"!has(wait.p99Seconds) || wait.p99Seconds < 300", true, "has(wait.p99Seconds) = false"},
		"a missing key names the nearest":      {`admission.policies["team-lable"].mutated == 0`, false, `not judged: admission.policies has no "team-lable"; did you mean admission.policies["team-label"]?`},
	} {
		t.Run(name, func(t *testing.T) {
			e, err := Compile(c.text)
			require.NoError(t, err)
			assert.Equal(t, result.Expectation{Expression: c.text, Passed: c.wantPassed, Observed: c.wantObserved}, e.Judge(sample()))
		})
	}
}

func TestACostlyExpressionIsStopped(t *testing.T) {
	e, err := Compile(strings.Repeat("[0,1,2,3,4,5,6,7,8,9].all(x, ", 10) + "true" + strings.Repeat(")", 10))
	require.NoError(t, err)
	verdict := e.Judge(sample())
	assert.False(t, verdict.Passed)
	assert.Contains(t, verdict.Observed, "CEL steps")
}

func TestCheck(t *testing.T) {
	for name, c := range map[string]struct{ text, wantCause, wantFix string }{
		"a field without its unit":      {"admission.p99 < 20", "no field admission.p99", "admission.p99Ms?"},
		"a misspelt group":              {"pod.pending == 0", "no field pod", "pods?"},
		"a misspelt top-level figure":   {"wallSecond < 5", "no field wallSecond", "wallSeconds?"},
		"a misspelt field under a key":  {`workloads["a-b"].pods.runing == 1`, `workloads["a-b"].pods.runing`, `workloads["a-b"].pods.running?`},
		"a misspelt field of an item":   {`pending.all(p, p.cuase == "x")`, "no field p.cuase", "p.cause?"},
		"a hyphen after a dot":          {"admission.policies.team-label.mutated == 1", "minus sign", "brackets"},
		"a field of a list":             {"pending.count == 0", "is a list", "size(pending)"},
		"a verdict that comes later":    {"passed == true", "no field passed", "use one of"},
		"a number compared with text":   {`pods.pending == "0"`, "a number with text", "no quotes"},
		"a group compared with a value": {"pods == 0", "a group of figures", "like with like"},
		"a number among texts":          {`pods.pending in ["0"]`, "a number with text", "no quotes"},
		"an order between unlike types": {`pods.pending < "3"`, "does not type-check", "no quotes"},
		"a comparison with null":        {"wait.p99Seconds != null", "null", "has("},
		"a figure and no condition":     {"pods.pending", "gives a number", "compare it"},
		"a single equals sign":          {"pods.pending = 0", "not valid CEL", "=="},
		"a pattern that cannot compile": {`scenario.matches("(")`, "cannot be evaluated", "correct"},
	} {
		t.Run(name, func(t *testing.T) {
			cause, fix := Check(c.text)
			assert.Contains(t, cause, c.wantCause)
			assert.Contains(t, fix, c.wantFix)
		})
	}
}

func written(texts ...string) (list []scenario.Expectation) {
	for i, text := range texts {
		list = append(list, scenario.Expectation{Position: source.Position{File: "s.yaml", Line: i + 1}, Expression: text})
	}
	return list
}

func TestAnUnknownWorkloadIsRefusedBeforeTheRun(t *testing.T) {
	_, err := NewSuite(&scenario.Scenario{
		Workloads: []scenario.Workload{{Name: "chat"}},
		Expect:    written("workloads.chat.pods.running == 1", "workloads.chta.pods.running == 1", `workloads["Job/ml/x"].pods.failed == 0`),
	})
	assert.Equal(t, source.Problems{{
		Position: source.Position{File: "s.yaml", Line: 2}, Cause: `the scenario has no workload named "chta"`, Fix: "did you mean workloads.chat?",
	}}, err)
}

func TestScorecard(t *testing.T) {
	suite, err := NewSuite(&scenario.Scenario{
		Events: []scenario.Event{{}, {At: 90 * time.Minute, Expect: written("pods.running == 0")}},
		Expect: written("pods.running == 9"),
	})
	require.NoError(t, err)
	for name, c := range map[string]struct {
		reached    bool
		edit       func(*result.Result)
		wantPassed bool
	}{
		"a checkpoint is judged on the result at its time": {true, func(*result.Result) {}, true},
		"a checkpoint that is never reached fails":         {false, func(*result.Result) {}, false},
		"a partial run does not pass":                      {true, func(r *result.Result) { r.Partial = true }, false},
		"a violation fails the run":                        {true, func(r *result.Result) { r.Audit = result.Audit{Violations: 1, Enforced: true} }, false},
		"unless the audit only reports":                    {true, func(r *result.Result) { r.Audit.Violations = 1 }, true},
	} {
		t.Run(name, func(t *testing.T) {
			card, r := suite.NewScorecard(), sample()
			if c.reached {
				card.Checkpoint(1, &result.Result{})
			}
			c.edit(r)
			card.Conclude(r)
			assert.Equal(t, c.wantPassed, r.Passed)
			require.Len(t, r.Expectations, 2)
			assert.Equal(t, "at 1h30m", r.Expectations[0].When)
			assert.Equal(t, c.reached, r.Expectations[0].Passed)
		})
	}
}
