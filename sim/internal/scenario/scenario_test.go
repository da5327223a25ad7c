package scenario_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// head has two lines, so a body's first line is line 3.
const head = "apiVersion: fleetsim/v1\nkind: Scenario\n"

const everything = `clock: Virtual
until: 1d
x-card: &card {model: h100-80gb, count: 8}
cluster: {emulatedVersion: 1.36, featureGates: {WorkloadWithJob: true}}
scheduler: {profile: packed, config: scheduler.yaml}
fleet:
- {name: big, count: 2, hourlyCost: 55, labels: {v: 1.10}, taints: [{key: a, effect: NoSchedule}], gpu: {<<: *card, mode: MIG, failures: {meanTimeBetween: 30d, repair: 4h}}}
- {name: old, file: nodes.csv, format: alibaba-2023}
manifests:
- {apiVersion: v1, kind: Namespace, metadata: {name: ml}}
workloads:
- name: chat
  count: 4
  gang: 2
  priority: 10
  arrival: {poisson: 0.5/m}
  duration: {lognormal: {median: 5m, p99: 2h}}
  gpu: {memory: 20Gi, tolerations: [{key: a, operator: Exists}]}
  template:
    spec:
      containers:
      - {name: a, image: b}
- {name: history, after: chat, trace: {file: jobs.csv, format: csv}}
events:
- {at: 2h, failNodes: {names: [big-2]}}
- {at: 1h, scaleFleet: {pool: big, count: 3}}
- {at: 3h, taintDevices: {node: big-0, gpu: 7, key: x, effect: NoExecute, as: rule}}
- {after: chat, untaintDevices: {pool: big, key: x}}
expect: [pods.pending == 0]
plan: {vary: {big: {min: 1, max: 9}}}
`

var files = fstest.MapFS{
	"scheduler.yaml": {Data: []byte("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nparallelism: 2\n")},
	"nodes.csv":      {Data: []byte("sn,cpu_milli,memory_mib,gpu,model\nn0,16000,1024,0,\nn1,48000,2048,4,G9\n")},
	"jobs.csv":       {Data: []byte("submit,duration,gpus\n0,60,1\n5,60,0.5\n")},
}

func parse(body string, set ...string) (*scenario.Scenario, error) {
	check := func(expr string) (cause, fix string) {
		if strings.Contains(expr, "nonsense") {
			return "no such field", "use another"
		}
		return "", ""
	}
	return scenario.Parse("s.yaml", []byte(head+body), ".", scenario.Options{Files: files, Set: set, CheckExpectation: check})
}

func mustParse(t *testing.T, body string, set ...string) *scenario.Scenario {
	s, err := parse(body, set...)
	require.NoError(t, err)
	return s
}

func TestDefaults(t *testing.T) {
	s := mustParse(t, "fleet: [{name: a, count: 1, gpu: {model: L4, count: 1}}]\nworkloads: [{name: w, count: 1, gpu: {profile: 9g.1gb}}]")
	assert.Equal(t, []any{"s", scenario.RealClock, int64(1), scenario.AuditFail, scenario.Indexed, "default"},
		[]any{s.Name, s.Clock, s.Seed, s.Audit, s.Scheduler.Profile, s.Workloads[0].Namespace})
	assert.Equal(t, scenario.Cluster{Gates: map[string]scenario.Gate{}, EmulatedVersion: "1.36", ClientLimits: scenario.LiftedLimits, Shortcuts: true}, s.Cluster)
	node := s.Nodes()[0]
	assert.Equal(t, []any{"a-0", "128", "1Ti", 110, gpu.Whole}, []any{node.Name, node.CPU.String(), node.Memory.String(), node.Pods, node.GPU.Mode})
	assert.Nil(t, s.Until)
	assert.Empty(t, s.FeatureGates())
}

func TestEveryKeySurvivesTheTripToAWorker(t *testing.T) {
	sent, err := json.Marshal(mustParse(t, everything))
	require.NoError(t, err)
	var s scenario.Scenario
	require.NoError(t, json.Unmarshal(sent, &s))
	again, err := json.Marshal(&s)
	require.NoError(t, err)
	assert.JSONEq(t, string(sent), string(again))

	assert.Equal(t, 24*time.Hour, *s.Until)
	nodes := s.Nodes()
	require.Len(t, nodes, 4)
	assert.Equal(t, gpu.Spec{Model: "H100-80GB", Count: 8, Mode: gpu.MIG}, *nodes[0].GPU)
	assert.Equal(t, "1.10", nodes[0].Labels["v"])
	assert.Nil(t, nodes[2].GPU)
	assert.Equal(t, []any{"old-1", "48", gpu.Spec{Model: "G9", Count: 4, Mode: gpu.Fractional}}, []any{nodes[3].Name, nodes[3].CPU.String(), *nodes[3].GPU})
	assert.Equal(t, 20, s.Cards())
	assert.Equal(t, scenario.Arrival{Poisson: true, Pods: 1, Per: 2 * time.Minute}, *s.Workloads[0].Arrival)
	assert.Equal(t, "s.yaml:24", s.Workloads[0].PodLineOf("spec.containers[0].image").String())
	assert.Equal(t, "scheduler.yaml:3", s.Scheduler.ConfigLineOf("parallelism").String())
	assert.Equal(t, 2, s.Workloads[1].Count)
	assert.Equal(t, scenario.AsRule, s.Events[3].UntaintDevices.As)
	assert.Equal(t, map[string]bool{"WorkloadWithJob": true, "GenericWorkload": true, "GangScheduling": true, "DRADeviceTaintRules": true}, s.FeatureGates())
	assert.Empty(t, s.Notes)
}

func TestPathsStartFromTheScenario(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "mes données")
	require.NoError(t, os.Mkdir(dir, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "é n.yaml"), []byte("{apiVersion: v1, kind: Namespace, metadata: {name: ml}}"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "s.yaml"), []byte(head+"seed: 2\nmanifests: [é n.yaml]"), 0o600))
	s, err := scenario.Load(filepath.Join(dir, "s.yaml"), scenario.Options{Seed: new(int64(7))})
	require.NoError(t, err)
	assert.Equal(t, "Namespace/ml", s.Manifests[0].ID())
	assert.Equal(t, int64(7), s.Seed)
}

func deployment(spec string) string {
	return "{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}, spec: {" + spec + "}}"
}

func TestEachMistakeIsReportedOnceAtItsLine(t *testing.T) {
	const (
		pool    = "fleet: [{name: a, count: 2, gpu: {model: L4, count: 2}}]\n"
		virtual = "clock: virtual\n"
	)
	for _, c := range []struct{ name, body, want string }{
		{"a misspelt key", "fleets: []", "s.yaml:3: unknown key \"fleets\" in the scenario\n  fix: did you mean fleet?"},
		{"a misspelt key is not also missing", "fleet:\n- name: a\n  cuont: 1", "s.yaml:5: unknown key"},
		{"mode does not stand in for model", "fleet: [{name: a, count: 1, gpu: {mode: whole, count: 1}}]", "s.yaml:3: gpu has no model"},
		{"an unknown model", "fleet:\n- name: a\n  count: 1\n  gpu:\n    count: 1\n    model: H100", "s.yaml:8: unknown GPU model \"H100\"\n  fix: did you mean H100-80GB?"},
		{"an image without a size", "images:\n  a.io/b:1: {pinned: true}", "s.yaml:4: the image has no size"},
		{"an image size without a unit", "images: {b: {size: 60}}", "write 60Gi"},
		{"two spellings of one image", "images:\n  b: {size: 1Gi}\n  b:latest: {size: 2Gi}", "s.yaml:5: this is docker.io/library/b:latest, which is already listed at s.yaml:4"},
		{"ID blocks that do not align", "fleet: [{name: a, count: 1, idsPerPod: 100000}]", "s.yaml:3: idsPerPod must be a multiple of 65536"},
		{"fewer ID blocks than pods", "fleet: [{name: a, count: 1, idsPerPod: 67108864}]", "s.yaml:3: a node has 62 blocks of this size, too few for its 110 pods"},
		{"a driver slower than the kubelet's timeout", "fleet: [{name: a, count: 1, driver: {prepare: 45s}}]", "s.yaml:3: prepare would never finish"},
		{"a shutdown that is no duration", "workloads: [{name: w, count: 1, template: {metadata: {annotations: {fleetsim.io/shutdown: soon}}}}]", "s.yaml:3:"},
		{"SELinux with no speed", "fleet: [{name: a, count: 1, selinux: {}}]", "s.yaml:3: selinux has no filesPerSecond"},
		{"a kubelet setting on a pool left to KWOK", "fleet: [{name: a, count: 1, kubelet: kwok, userNamespaces: false}]", "s.yaml:3: userNamespaces is for the kubelet model"},
		{"a link that carries nothing", "fleet: [{name: a, count: 1, imagePull: {bytesPerSecond: 0}}]", "s.yaml:3: bytesPerSecond is zero"},
		{"a preloaded image that does not fit", "images: {b: {size: 2Gi}}\nfleet: [{name: a, count: 1, imagePull: {disk: 1Gi, preloaded: [b]}}]", "s.yaml:4: the preloaded images do not fit"},
		{"a resize of nothing", "workloads: [{name: w, count: 1}]\nevents: [{at: 1s, resize: {workload: w}}]", "s.yaml:4: resize changes nothing"},
		{"a resize of an unknown workload", "workloads: [{name: chat, count: 1}]\nevents: [{at: 1s, resize: {workload: chta, cpu: 1}}]", "s.yaml:4: resize names no workload"},
		{"a resize past its own limit", "workloads: [{name: w, count: 1}]\nevents: [{at: 1s, resize: {workload: w, cpu: 2, limits: {cpu: 1}}}]", "s.yaml:4: the cpu request is above its limit"},
		{"a second document", "---\nkind: Pod", "s.yaml:4: a scenario file holds one document"},
		{"a name that Kubernetes refuses", "workloads: [{name: My_Job, count: 1}]", "such as my-job"},
		{"a repeated name", "fleet:\n- {name: a, count: 1}\n- {name: a, count: 1}", "s.yaml:5: the name \"a\" is already used at s.yaml:4"},
		{"memory without a unit", "workloads: [{name: w, count: 1, memory: 16}]", "write 16Gi"},
		{"memory in millibytes", "workloads: [{name: w, count: 1, memory: 512m}]", "write 512Mi"},
		{"a rate without a unit", "workloads: [{name: w, count: 1, arrival: {rate: 50}}]", "per unit of time"},
		{"a last gang that is short", "workloads: [{name: w, count: 5, gang: 4}]", "such as 8"},
		{"start with after", "workloads:\n- {name: v, count: 1}\n- {name: w, count: 1, start: 1m, after: v}", "s.yaml:5: the workload has both start and after"},
		{"a circle of afters", "workloads:\n- {name: u, count: 1, after: v}\n- {name: v, count: 1, after: w}\n- {name: w, count: 1, after: v}", "s.yaml:5: workloads wait for each other in a circle: v after w after v"},
		{"an unknown template field", "workloads:\n- name: w\n  count: 1\n  template:\n    spec: {nodeSelectr: {}}", "s.yaml:7: unknown field"},
		{"a bad duration annotation", "manifests:\n- " + deployment("template: {metadata: {annotations: {fleetsim.io/duration: '90'}}}"), "s.yaml:4: the duration 90 has no unit"},
		{"two actions", pool + "events: [{at: 1s, failNodes: {pool: a}, drainNodes: {pool: a}}]", "has both failNodes and drainNodes"},
		{"an event without a time", pool + "events: [{failNodes: {pool: a}}]", "needs one of at, after"},
		{"a node that has been scaled away", pool + "events:\n- {at: 2h, failNodes: {names: [a-1]}}\n- {at: 1h, scaleFleet: {pool: a, count: 1}}", "s.yaml:5: there is no node a-1 at that time"},
		{"a node of no pool", pool + "events: [{at: 1s, drainNodes: {names: [a-01]}}]", "there is no node \"a-01\""},
		{"more nodes than the pool has", pool + "events: [{at: 1s, failNodes: {pool: a, count: 3}}]", "asks for 3 nodes, but a has 2"},
		{"a card past the last", pool + "events: [{at: 1s, taintDevices: {node: a-0, gpu: 2, key: k, effect: NoExecute}}]", "a-0 has no card 2"},
		{"a taint on a plugin pool", "fleet: [{name: a, count: 1, gpu: {model: L4, count: 1, mode: plugin}}]\nevents: [{at: 1s, taintDevices: {pool: a, key: k, effect: NoExecute}}]", "s.yaml:4: a is in mode plugin"},
		{"an expectation after the end", "until: 1h\nevents: [{at: 2h, expect: [a]}]", "would never be judged"},
		{"an expectation that the hook refuses", "expect:\n- a\n- nonsense", "s.yaml:5: no such field"},
		{"failures without an end", "fleet: [{name: a, count: 1, gpu: {model: L4, count: 1, failures: {meanTimeBetween: 1d, repair: 1h}}}]", "until: 30d"},
		{"too many failures", "until: 300d\nfleet: [{name: a, count: 1, gpu: {model: L4, count: 1, failures: {meanTimeBetween: 1s, repair: 1s}}}]", "12960000 card failures"},
		{"too many nodes in all", "fleet:\n- {name: a, count: 15000}\n- {name: b, count: 15000}", "s.yaml:5: this makes 30000 nodes"},
		{"too many devices", "fleet: [{name: a, count: 20000, gpu: {model: L4, count: 64}}]", "1280000 devices"},
		{"too many pods from a controller", "manifests: [" + deployment("replicas: 2000000") + "]", "2000000 pods"},
		{"a pod's name is taken", "workloads: [{name: w, count: 2}]\nmanifests: [{apiVersion: v1, kind: Pod, metadata: {name: w-1}}]", "s.yaml:4: the workload w makes a pod named w-1 too"},
		{"a plan for no pool", pool + "plan: {vary: {b: {max: 3}}}", "no pool \"b\""},
		{"a plan upside down", pool + "plan: {vary: {a: {min: 4, max: 3}}}", "max must be at least 4"},
		{"a count beside a trace", "workloads: [{name: w, count: 3, trace: {file: jobs.csv}}]", "count would have no effect"},
		{"shuffling with times", "workloads: [{name: w, trace: {file: jobs.csv, shuffle: true}}]", "ignoreTimes: true"},
		{"a column that is not there", "workloads:\n- name: w\n  trace:\n    file: jobs.csv\n    columns: {gpus: gpsu}", "s.yaml:7: jobs.csv has no column \"gpsu\"\n  fix: did you mean gpus?"},
		{"DRA before 1.34", "cluster: {emulatedVersion: 1.33}\n" + pool, "s.yaml:4: the pool a, in mode whole, needs Kubernetes 1.34"},
		{"partitions without their gate", "cluster: {emulatedVersion: 1.35}\nfleet: [{name: a, count: 1, gpu: {model: A30, count: 1, mode: mig}}]", "add DRAPartitionableDevices: true"},
		{"a gang before 1.36", "cluster: {emulatedVersion: 1.35}\nworkloads: [{name: w, count: 2, gang: 2}]", "a gang needs Kubernetes 1.36"},
		{"a gang with its gate off", "cluster: {featureGates: {GangScheduling: false}}\nworkloads: [{name: w, count: 2, gang: 2}]", "switched off at s.yaml:3"},
		{"a virtual deadline", virtual + "manifests: [{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {activeDeadlineSeconds: 5}}]", "s.yaml:4: the Job controller counts activeDeadlineSeconds in wall time"},
		{"a virtual CronJob", virtual + "manifests: [{apiVersion: batch/v1, kind: CronJob, metadata: {name: j}}]", "follows wall time"},
		{"a virtual scale-down", virtual + "manifests: [" + deployment("replicas: 3") + "]\nevents: [{at: 1m, apply: [" + deployment("replicas: 2") + "]}]", "s.yaml:5: this lowers Deployment/d from 3 to 2"},
		{"a virtual rollout", virtual + "manifests: [" + deployment("") + "]\nevents: [{at: 1m, apply: [" + deployment("template: {spec: {hostname: a}}") + "]}]", "changes the pod template"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := parse(c.body)
			var problems source.Problems
			require.ErrorAs(t, err, &problems)
			require.Len(t, problems, 1)
			assert.ErrorContains(t, err, c.want)
			assert.NotEmpty(t, problems[0].Fix)
		})
	}
}

func TestWhatOnlyLooksLikeAMistakeIsAccepted(t *testing.T) {
	three, two := deployment("replicas: 3"), deployment("replicas: 2")
	for name, body := range map[string]string{
		"a scale-down on the real clock":    "manifests: [" + three + "]\nevents: [{at: 1m, apply: [" + two + "]}]",
		"a virtual scale-up":                "clock: virtual\nmanifests: [" + two + "]\nevents: [{at: 1m, apply: [" + three + "]}]",
		"fewer replicas after a delete":     "clock: virtual\nmanifests: [" + three + "]\nevents: [{at: 2m, apply: [" + two + "]}, {at: 1m, delete: [" + three + "]}]",
		"a plugin pool on 1.33":             "cluster: {emulatedVersion: 1.33}\nfleet: [{name: a, count: 1, gpu: {model: L4, count: 1, mode: plugin}}]\nworkloads: [{name: w, count: 1, gpu: {count: 1}}]",
		"partitions with their gate":        "cluster: {emulatedVersion: v1.35, featureGates: {DRAPartitionableDevices: true}}\nfleet: [{name: a, count: 1, gpu: {model: A30, count: 1, mode: mig}}]",
		"failing a node from the manifests": "manifests: [{apiVersion: v1, kind: Node, metadata: {name: mine}}]\nevents: [{at: 1m, failNodes: {names: [mine]}}]",
	} {
		t.Run(name, func(t *testing.T) { assert.Empty(t, mustParse(t, body).Notes) })
	}
}

func TestMistakesComeTogether(t *testing.T) {
	_, err := parse("clock: wall\nuntil: 90\nmanifests: [gone.yaml]\nexpect: [nonsense]\nfleet: [{name: a, count: 1}]", "fleet.a.count=many")
	var problems source.Problems
	require.ErrorAs(t, err, &problems)
	var places []string
	for _, problem := range problems {
		places = append(places, problem.String())
	}
	assert.Equal(t, []string{"s.yaml:3", "s.yaml:4", "s.yaml:5", "s.yaml:6", "--set fleet.a.count=many"}, places)
}

func TestAnEventPastTheEndIsNoted(t *testing.T) {
	s := mustParse(t, "fleet: [{name: a, count: 1}]\nevents: [{at: 2h, failNodes: {pool: a}}]", "until=1h")
	require.Len(t, s.Notes, 1)
	assert.Contains(t, s.Notes[0].Message, "s.yaml:4: the run ends at 1h0m0s")
}

func TestJobsPastTheEndAreNoted(t *testing.T) {
	// The two jobs arrive at 10s and 15s.
	const text = "fleet: [{name: a, count: 1, gpu: {model: L4, count: 2}}]\nworkloads: [{name: w, start: 10s, trace: {file: jobs.csv}}]"
	s := mustParse(t, text, "until=14s")
	require.Len(t, s.Notes, 1)
	assert.Contains(t, s.Notes[0].Message, "s.yaml:4: the run ends at 14s, which leaves out the last 1 of the 2 jobs of w")
	assert.Empty(t, mustParse(t, text, "until=15s").Notes)
}

// TestNoValueOfTheWrongTypeCrashes puts each kind of value at every place in a full scenario.
func TestNoValueOfTheWrongTypeCrashes(t *testing.T) {
	documents, err := source.Documents("s.yaml", []byte(head+everything))
	require.NoError(t, err)
	root := documents[0]
	var walk func(v *source.Value)
	walk = func(v *source.Value) {
		original := *v
		for _, other := range []source.Value{{}, {Kind: source.String}, {Kind: source.String, Text: "x"}, {Kind: source.Number, Text: "0"}, {Kind: source.Number, Text: "-1"}, {Kind: source.List}, {Kind: source.Map}} {
			*v, v.Key = other, original.Key
			requireScenarioOrProblems(t, root.JSON(), nil)
		}
		*v = original
		for _, item := range v.Items {
			walk(item)
		}
	}
	walk(root)
}

func requireScenarioOrProblems(t *testing.T, data []byte, set []string) {
	s, err := scenario.Parse("s.yaml", data, ".", scenario.Options{Files: files, Set: set})
	if err == nil {
		_, err = json.Marshal(s)
		require.NoError(t, err)
		return
	}
	var problems source.Problems
	require.ErrorAs(t, err, &problems)
	for _, problem := range problems {
		require.True(t, problem.File != "" && problem.Cause != "" && problem.Fix != "", "%v", problem)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(head+everything), "fleet.big.count=3")
	f.Add([]byte(head), "workloads=[{name: w, count: 1}]")
	f.Fuzz(func(t *testing.T, data []byte, set string) { requireScenarioOrProblems(t, data, []string{set}) })
}
