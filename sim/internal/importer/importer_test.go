package importer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"sigs.k8s.io/yaml"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// imported is a dump as a run reads it back.
type imported struct {
	*Report
	dir      string
	scenario *scenario.Scenario
}

func importInto(t *testing.T, dir, dump string) (*Report, error) {
	t.Helper()
	return Import(t.Context(), []string{Stdin}, strings.NewReader(dump), dir)
}

func mustImport(t *testing.T, documents ...string) imported {
	t.Helper()
	dir := t.TempDir()
	report, err := importInto(t, dir, strings.Join(documents, "\n---\n"))
	require.NoError(t, err)
	s, err := scenario.Load(report.Scenario, scenario.Options{})
	require.NoError(t, err)
	return imported{report, dir, s}
}

func get[T object](i imported, name string) (found T) {
	for _, o := range i.scenario.Import.Objects {
		if typed, ok := o.Typed().(T); ok && o.Name == name {
			return typed
		}
	}
	return found
}

func (i imported) said() string { return fmt.Sprint(i.Findings) }

func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		files[strings.TrimPrefix(path, dir)] = string(data)
		return err
	}))
	return files
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

const (
	nodeA = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}}`
	nodeB = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "b"}}`

	kubectlList = `apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    annotations:
      script: |
        items:
        - not an item

        ---
    name: a
# between
-
  apiVersion: v1
  kind: Node
  metadata: {name: b}
kind: List
metadata:
  resourceVersion: ""
`
)

func TestEveryFormOfADumpGivesTheSameObjects(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(kubectlList, "\n", "\r\n"))
	require.NoError(t, err)
	want := mustImport(t, "apiVersion: v1\nkind: Node\nmetadata: {name: b}", "apiVersion: v1\nkind: Node\nmetadata: {name: a}").scenario.Import.Objects
	require.Len(t, want, 2)
	for name, dump := range map[string]string{
		"a YAML List":                    kubectlList,
		"a List from PowerShell":         utf16,
		"line ends of CR alone":          strings.ReplaceAll(kubectlList, "\n", "\r"),
		"UTF-16 without a mark":          utf16[2:],
		"files with marks, joined":       "\ufeff" + nodeA + "\r\n\ufeff" + nodeB,
		"JSON objects as YAML documents": nodeA + "\n---\n# nothing\n---\n" + nodeB,
		"an anchor in an item":           "items:\n- &a " + nodeA + "\n- <<: *a\n  metadata: {name: b}\nkind: List\n",
		"an anchor in the last item":     "items:\n- " + nodeA + "\n- &b " + nodeB + "\nkind: List\n",
		"an anchor above the items":      "apiVersion: &v v1\nkind: List\nitems:\n- " + nodeA + "\n- {apiVersion: *v, kind: Node, metadata: {name: b}}\n",
		"a List with indented items":     "kind: List\nitems:\n  - " + nodeA + "\n  - " + nodeB,
		"two Lists":                      "items:\n- " + nodeA + "\nkind: List\n---\nitems:\n- " + nodeB + "\nkind: List\n",
		"a List in KYAML":                "---\n{\n  kind: \"List\",\n  items: [" + nodeA + ", " + nodeB + "],\n}\n",
		"a JSON List":                    `{"apiVersion": "v1", "items": [` + nodeA + "," + nodeB + `], "kind": "List"}`,
		"JSON objects in a row":          nodeA + "\n" + nodeB,
		"a JSON array":                   "[" + nodeA + "," + nodeB + "]",
		"a NodeList":                     `{"apiVersion": "v1", "items": [{"metadata": {"name": "a"}}, {"metadata": {"name": "b"}}], "kind": "NodeList"}`,
		"an object that is repeated":     nodeA + nodeB + nodeA,
		"an empty List among the rest":   `{"kind": "List", "items": null}` + nodeA + nodeB,
	} {
		t.Run(name, func(t *testing.T) {
			got := mustImport(t, dump).scenario.Import.Objects
			require.Len(t, got, 2)
			for i := range got {
				assert.JSONEq(t, string(want[i].JSON), string(got[i].JSON))
			}
		})
	}
	t.Run("a folder, which also holds an earlier import", func(t *testing.T) {
		dir := t.TempDir()
		writeFile(t, filepath.Join(dir, "a.json"), nodeA)
		writeFile(t, filepath.Join(dir, "more", "b.YAML"), nodeB)
		writeFile(t, filepath.Join(dir, "logs.txt"), "no object")
		for range 2 {
			report, err := Import(t.Context(), []string{dir}, nil, filepath.Join(dir, "out"))
			require.NoError(t, err)
			assert.Equal(t, map[string]int{"Node": 2}, report.Objects)
			assert.Contains(t, fmt.Sprint(report.Findings), "logs.txt")
		}
	})
}

func TestABadDumpIsPlacedAndWritesNothing(t *testing.T) {
	for name, c := range map[string]struct{ dump, want string }{
		"YAML that is cut short": {kubectlList[:strings.Index(kubectlList, "kind: List")], "stdin:1: this list has no kind"},
		"JSON that is cut short": {"{\"items\": [\n" + nodeA + ",\n{\"kind\"", "stdin:2: the dump is cut short"},
		"a slip inside an item":  {strings.Replace(kubectlList, "{name: b}", "{name: b", 1), "stdin:17: not valid YAML"},
		"a field of a wrong type": {
			"{\"kind\": \"List\", \"items\": [\n" + nodeA + ",\n" + `{"apiVersion": "v1", "kind": "Pod",` + "\n" + `"metadata": {"name": "p"}, "spec": 1}]}`,
			"stdin:4: spec of the Pod p must be a mapping",
		},
		"a tab in an item":                 {strings.Replace(kubectlList, "    name: a", "\tname: a", 1), "stdin:12: this line is indented with a tab"},
		"a repeated key in an item":        {strings.Replace(kubectlList, "  metadata: {name: b}", "  kind: Pod", 1), `stdin:17: duplicate key "kind": it is also on line 16`},
		"a repeated key in JSON":           {nodeA + "\n" + strings.Replace(nodeB, `"name"`, `"name": "c", "name"`, 1), `stdin:2: cannot read the Node b: duplicate field "metadata.name"`},
		"a repeated kind in JSON":          {"{\"kind\": \"Pod\",\n" + nodeA[1:], `stdin:2: duplicate key "kind"`},
		"a wrong item in KYAML":            {"{kind: List, items: [\n" + nodeA + ",\n{apiVersion: v1, kind: Node}]}", "stdin:3: this Node has no name"},
		"a quantity with a stray unit":     {strings.Replace(kubectlList, "{name: b}", "{name: b}\n  newField: 1\n  status:\n    capacity: {memory: 16G B}", 1), `stdin:20: "16G B" is not a quantity`},
		"lists joined without a separator": {kubectlList + kubectlList, "stdin:22: a second list"},
		"kubectl's table":                  {"NAME   STATUS\na      Ready\n", "stdin:1: this is not a Kubernetes object"},
		"no input":                         {"", "nothing to import"},
		"only a Secret":                    {"apiVersion: v1\nkind: Secret\nmetadata: {name: s}", "secrets are never copied"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "out")
			_, err := importInto(t, dir, c.dump)
			require.ErrorAs(t, err, new(source.Problems))
			assert.ErrorContains(t, err, c.want)
			assert.NoDirExists(t, dir)
		})
	}
}

func TestNothingSecretIsCopied(t *testing.T) {
	const container = `{name: c, image: i, command: [HUSH], args: [--key=HUSH], env: [{name: TOKEN, value: HUSH}],
    readinessProbe: {httpGet: {port: 1, httpHeaders: [{name: Authorization, value: HUSH}]}}, lifecycle: {preStop: {exec: {command: [HUSH]}}}}`
	const annotations = `annotations: {kubectl.kubernetes.io/last-applied-configuration: HUSH, kapp.k14s.io/original: HUSH}`
	i := mustImport(t,
		"apiVersion: v1\nkind: Pod\nmetadata: {name: p, "+annotations+", managedFields: [{manager: HUSH}]}\nspec:\n  containers: ["+container+"]\n  initContainers: ["+container+
			"]\n  ephemeralContainers: ["+container+"]\n  volumes: [{name: v, csi: {driver: d, volumeAttributes: {password: HUSH}}}]\n"+
			"status: {message: HUSH, containerStatuses: [{name: c, state: {terminated: {message: HUSH}}}]}",
		"apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: d}\nspec: {template: {spec: {containers: ["+container+"]}}}",
		"apiVersion: v1\nkind: PodTemplate\nmetadata: {name: d}\ntemplate: {spec: {containers: ["+container+"]}}",
		"apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {key: HUSH}",
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: environment}\ndata: {key: HUSH}",
		"apiVersion: resource.k8s.io/v1\nkind: ResourceClaimTemplate\nmetadata: {name: t, "+annotations+"}\nspec: {metadata: {"+annotations+"}}",
		"apiVersion: admissionregistration.k8s.io/v1\nkind: MutatingWebhookConfiguration\nmetadata: {name: w}\nwebhooks: [{clientConfig: {url: HUSH}}]",
		"apiVersion: apiregistration.k8s.io/v1\nkind: APIService\nmetadata: {name: v1.example.com}\nspec: {service: {name: HUSH}}",
	)
	assert.NotContains(t, fmt.Sprint(contents(t, i.dir)), "HUSH")
	assert.Equal(t, []corev1.EnvVar{{Name: "TOKEN"}}, get[*corev1.Pod](i, "p").Spec.InitContainers[0].Env)
	for _, leftOut := range []string{
		"Secret", "ConfigMap", "Deployment.apps", "PodTemplate", "MutatingWebhookConfiguration", "APIService",
		"environment variables", "commands", "ephemeral", "storage volumes", "last-applied-configuration",
	} {
		assert.Contains(t, i.said(), leftOut)
	}
	assert.Len(t, i.scenario.Notes, len(i.Findings), "every run repeats the findings")
}

func TestOlderVersionsAreConverted(t *testing.T) {
	const slice = "apiVersion: resource.k8s.io/%s\nkind: ResourceSlice\nmetadata: {name: s}\nspec: {driver: d.example.com, nodeName: a, pool: {name: a}, devices: [{name: gpu-0, %s}]}"
	const claim = "apiVersion: resource.k8s.io/%s\nkind: ResourceClaim\nmetadata: {name: c}\nspec: {devices: {requests: [{name: r, %s}]}}\n" +
		"status: {allocation: {devices: {results: [{request: r, driver: d.example.com, pool: a, device: gpu-0}]}}}"
	for version, c := range map[string]struct{ device, request string }{
		"v1beta2":  {"capacity: {memory: {value: 80Gi}}", "exactly: {deviceClassName: k, count: 2}"},
		"v1beta1":  {"basic: {capacity: {memory: {value: 80Gi}}}", "deviceClassName: k, count: 2"},
		"v1alpha3": {"basic: {capacity: {memory: 80Gi}}", "deviceClassName: k, count: 2"},
	} {
		t.Run(version, func(t *testing.T) {
			i := mustImport(t, fmt.Sprintf(slice, version, c.device), fmt.Sprintf(claim, version, c.request))
			memory := get[*resourcev1.ResourceSlice](i, "s").Spec.Devices[0].Capacity["memory"].Value
			assert.Equal(t, "80Gi", memory.String())
			converted := get[*resourcev1.ResourceClaim](i, "c")
			assert.Equal(t, &resourcev1.ExactDeviceRequest{DeviceClassName: "k", Count: 2}, converted.Spec.Devices.Requests[0].Exactly)
			assert.Equal(t, "gpu-0", converted.Status.Allocation.Devices.Results[0].Device)
			assert.Equal(t, map[string]int{"Node": 1, "DeviceClass": 1, "ResourceSlice": 1, "ResourceClaim": 1}, i.Objects)
			assert.Contains(t, i.said(), "default nodes")
		})
	}
	t.Run("a taint rule is left out if it would lose a selector", func(t *testing.T) {
		const rule = "apiVersion: resource.k8s.io/v1alpha3\nkind: DeviceTaintRule\nmetadata: {name: %s}\nspec: {deviceSelector: {%s: x}, taint: {key: k, effect: NoExecute}}"
		i := mustImport(t, fmt.Sprintf(rule, "kept", "pool"), fmt.Sprintf(rule, "wider", "deviceClassName"))
		require.Len(t, i.scenario.Import.Objects, 1)
		assert.Equal(t, "kept", i.scenario.Import.Objects[0].Name)
		assert.True(t, i.scenario.FeatureGates()["DRADeviceTaintRules"])
	})
}

func TestAClaimFollowsItsPods(t *testing.T) {
	const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: p, uid: %s}\nspec: {nodeName: a}\nstatus: {phase: %s}"
	const claim = "apiVersion: resource.k8s.io/v1\nkind: ResourceClaim\nmetadata: {name: c, finalizers: [resource.kubernetes.io/delete-protection], ownerReferences: [%s]}\n" +
		"status: {allocation: {}, reservedFor: [{resource: pods, name: p, uid: one}]}"
	const owner = "{apiVersion: v1, kind: Pod, name: p, uid: one, controller: true}"
	type state struct {
		exists, allocated bool
		users, owners     int
	}
	for name, c := range map[string]struct {
		pod, owner string
		want       state
	}{
		"a running pod keeps it":                      {fmt.Sprintf(pod, "one", "Running"), owner, state{true, true, 1, 1}},
		"a finished pod takes its own claim along":    {fmt.Sprintf(pod, "one", "Succeeded"), owner, state{}},
		"a finished pod frees a shared claim":         {fmt.Sprintf(pod, "one", "Failed"), "", state{exists: true}},
		"a new pod of that name does not inherit it":  {fmt.Sprintf(pod, "two", "Running"), "", state{exists: true}},
		"a pod outside the dump leaves it allocated":  {nodeA, owner, state{exists: true, allocated: true}},
		"an owner that is not imported cannot own it": {fmt.Sprintf(pod, "one", "Running"), "{apiVersion: x.io/v1, kind: X, name: p}", state{true, true, 1, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			var got state
			if found := get[*resourcev1.ResourceClaim](mustImport(t, fmt.Sprintf(claim, c.owner), c.pod, nodeB), "c"); found != nil {
				got = state{true, found.Status.Allocation != nil, len(found.Status.ReservedFor), len(found.OwnerReferences)}
			}
			assert.Equal(t, c.want, got)
		})
	}
}

func TestPodsKeepTheirPriority(t *testing.T) {
	const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: %s}\nspec: {priorityClassName: %q, priority: %d}"
	i := mustImport(t, "apiVersion: scheduling.k8s.io/v1\nkind: PriorityClass\nmetadata: {name: usual}\nvalue: 10\nglobalDefault: true",
		fmt.Sprintf(pod, "agrees", "usual", 10), fmt.Sprintf(pod, "stale", "usual", -5), fmt.Sprintf(pod, "older", "", 0), fmt.Sprintf(pod, "orphan", "gone", 7))
	for name, want := range map[string]int32{"agrees": 10, "stale": -5, "older": 0, "orphan": 7} {
		class := get[*schedulingv1.PriorityClass](i, get[*corev1.Pod](i, name).Spec.PriorityClassName)
		require.NotNil(t, class, name)
		assert.Equal(t, want, class.Value, name)
	}
}

func TestPoliciesComeWithTheirParametersOrNotAtAll(t *testing.T) {
	const head = "apiVersion: admissionregistration.k8s.io/v1beta1\nkind: ValidatingAdmissionPolicy"
	i := mustImport(t, head+"\nmetadata: {name: p}\nspec: {paramKind: {apiVersion: v1, kind: ConfigMap}}",
		head+"Binding\nmetadata: {name: whole}\nspec: {policyName: p, paramRef: {name: limits}}",
		head+"Binding\nmetadata: {name: lacking}\nspec: {policyName: p, paramRef: {name: absent}}",
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: limits}",
		"apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: b}\nspec: {maxUnavailable: 1}\nstatus: {expectedPods: 4, desiredHealthy: 3}")
	assert.Equal(t, map[string]int{"ValidatingAdmissionPolicy": 1, "ValidatingAdmissionPolicyBinding": 1, "ConfigMap": 1, "PodDisruptionBudget": 1}, i.Objects)
	assert.Contains(t, i.said(), "not ConfigMaps of the dump: lacking")
	assert.Equal(t, 3, get[*policyv1.PodDisruptionBudget](i, "b").Spec.MinAvailable.IntValue())
}

func TestTheKindOfCardsIsReadFromTheirSlices(t *testing.T) {
	for _, spec := range []gpu.Spec{
		{Model: "L4", Mode: gpu.Whole},
		{Model: "H100-80GB", Mode: gpu.MIG},
		{Model: "A100-80GB", Mode: gpu.MIG, Layout: []string{"2g.20gb", "3g.40gb"}},
		{Model: "L40S", Mode: gpu.Shared},
		{Model: "T4", Mode: gpu.Shared, Shares: 4},
		{Model: "G2", Mode: gpu.Fractional},
	} {
		t.Run(spec.Model, func(t *testing.T) {
			spec.Count = 1
			dump, err := json.Marshal(spec.Slices("a"))
			require.NoError(t, err)
			assert.Equal(t, []gpu.Spec{spec}, mustImport(t, string(dump)).scenario.GPUSpecs())
		})
	}
}

func TestOnlyAnImportsOwnFilesAreReplaced(t *testing.T) {
	for name, c := range map[string]struct {
		again bool
		file  string
	}{
		"somebody's scenario":                 {false, "scenario.yaml"},
		"somebody's cluster folder":           {false, "cluster/node-1.json"},
		"a file added to an import's cluster": {true, "cluster/mine.yaml"},
		"an edited file of objects":           {true, "cluster/node-1.json"},
	} {
		t.Run(name+" is refused", func(t *testing.T) {
			dir := t.TempDir()
			if c.again {
				dir = mustImport(t, nodeA).dir
			}
			writeFile(t, filepath.Join(dir, c.file), "mine")
			before := contents(t, dir)
			_, err := importInto(t, dir, nodeB)
			assert.ErrorContains(t, err, "will not replace")
			assert.Equal(t, before, contents(t, dir))
		})
	}
	t.Run("an edited scenario is kept, however often the cluster is imported", func(t *testing.T) {
		dir := mustImport(t, "apiVersion: v1\nkind: Pod\nmetadata: {name: p}").dir
		writeFile(t, filepath.Join(dir, "scenario.yaml"), "mine")
		want := contents(t, mustImport(t, nodeB).dir)
		want["/scenario.yaml"] = "mine"
		for range 2 {
			report, err := importInto(t, dir, nodeB)
			require.NoError(t, err)
			assert.True(t, report.KeptScenario)
			assert.Equal(t, want, contents(t, dir))
		}
	})
}

func TestALaterFormatIsRefused(t *testing.T) {
	_, err := scenario.Load(mustImport(t, nodeA).Scenario, scenario.Options{Set: []string{"import.format=2"}})
	assert.ErrorContains(t, err, "use a later fleetsim")
}

func TestTheScenariosExamplesAreSound(t *testing.T) {
	i := mustImport(t, nodeA)
	var lines []string
	for line := range strings.Lines(contents(t, i.dir)["/scenario.yaml"]) {
		if text := strings.TrimPrefix(line, "# "); strings.HasPrefix(text, "- ") || strings.HasSuffix(strings.Fields(text + " .")[0], ":") {
			line = text
		}
		lines = append(lines, strings.ReplaceAll(line, "NODE", "a"))
	}
	s, err := scenario.Parse("s.yaml", []byte(strings.Join(lines, "")), i.dir, scenario.Options{})
	require.NoError(t, err)
	assert.Equal(t, []int{1, 2, 1, 1}, []int{len(s.Workloads), len(s.Events), len(s.Fleet), len(s.Plan.Vary)})
}

// largeDump has, for each node, a slice of eight cards and twenty pods, of which eight hold a claim.
func largeDump(tb testing.TB, nodes int, asYAML bool) []byte {
	tb.Helper()
	template, err := os.ReadFile("testdata/node.yaml")
	require.NoError(tb, err)
	parts := strings.Split(string(template), "---\n")
	slice, err := yaml.Marshal(gpu.Spec{Model: "H100-80GB", Count: 8}.Slices("NODE")[0])
	require.NoError(tb, err)
	parts = append(parts, string(slice))
	for i, part := range parts {
		data, err := yaml.YAMLToJSON([]byte(part))
		require.NoError(tb, err)
		var indented bytes.Buffer
		require.NoError(tb, json.Indent(&indented, data, "        ", "    "))
		if parts[i] = "," + indented.String(); asYAML {
			data, err = yaml.JSONToYAML([]byte("[" + string(data) + "]"))
			require.NoError(tb, err)
			parts[i] = string(data)
		}
	}
	node, pod, gpuPod, claim := parts[0], parts[1], parts[2], parts[3]
	var items strings.Builder
	for n := range nodes {
		text := node + parts[4]
		for p := range 20 {
			own := pod
			if p < 8 {
				own = gpuPod + claim
			}
			text += strings.ReplaceAll(own, "INDEX", fmt.Sprint(p))
		}
		items.WriteString(strings.ReplaceAll(text, "NODE", fmt.Sprint("node-", n)))
	}
	if asYAML {
		return []byte("apiVersion: v1\nitems:\n" + items.String() + "kind: List\n")
	}
	return []byte(`{"apiVersion": "v1", "items": [` + items.String()[1:] + `], "kind": "List"}`)
}

func TestWorkGrowsInStepWithTheDump(t *testing.T) {
	for format, asYAML := range map[string]bool{"JSON": false, "YAML": true} {
		t.Run(format, func(t *testing.T) {
			allocations := func(nodes int) float64 {
				dump := string(largeDump(t, nodes, asYAML))
				return testing.AllocsPerRun(1, func() {
					report, err := importInto(t, t.TempDir(), dump)
					require.NoError(t, err)
					assert.Equal(t, []int{20 * nodes, 8 * nodes}, []int{report.RunningPods, report.AllocatedClaims})
				})
			}
			assert.InDelta(t, 8, allocations(24)/allocations(3), 0.8)
		})
	}
}

func BenchmarkImport(b *testing.B) {
	for _, format := range []string{"json", "yaml"} {
		for _, nodes := range []int{250, 500, 1000} {
			b.Run(fmt.Sprintf("%s/%d", format, nodes), func(b *testing.B) {
				dump := largeDump(b, nodes, format == "yaml")
				b.SetBytes(int64(len(dump)))
				b.ReportAllocs()
				for b.Loop() {
					_, err := Import(b.Context(), []string{Stdin}, bytes.NewReader(dump), b.TempDir())
					require.NoError(b, err)
				}
			})
		}
	}
}

func FuzzStream(f *testing.F) {
	for _, seed := range []string{
		kubectlList, nodeA + "\n---\n" + nodeB, "[" + nodeA + "]", `{"kind": "NodeList", "apiVersion": "v1", "items": [{"metadata": {"name": "a"}}]}`,
		"items:\n- &a " + nodeA + "\n- <<: *a\nkind: List\n", "{kind: List, items: [" + nodeA + "]}",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, dump string) {
		if _, err := readDumps(t.Context(), []string{Stdin}, strings.NewReader(dump)); err != nil {
			var problems source.Problems
			require.ErrorAs(t, err, &problems)
			require.Positive(t, problems[0].Line, "%v", err)
		}
	})
}
