package main

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/sim"
)

func checkFixture(name string) string { return filepath.Join("testdata", "check", name+".yaml") }

func checked(t *testing.T, want exitStatus, args ...string) *sim.CheckReport {
	t.Helper()
	var r sim.CheckReport
	require.NoError(t, json.Unmarshal(start(t, append([]string{"check", "--json"}, args...)...).exits(want).stdout.Bytes(), &r))
	return &r
}

// said joins the messages and fixes of a rule.
func said(r *sim.CheckReport, rule string) (text string) {
	for _, f := range r.Findings {
		if string(f.Rule) == rule {
			text += fmt.Sprintf("%s %s: %s; fix: %s\n", f.Severity, f.Object, f.Message, f.Fix)
		}
	}
	return text
}

var findingMark = regexp.MustCompile(` # (error|warning|info) ([a-z-]+)$`)

// assertMarked holds the findings in a file against the comments that end its lines.
func assertMarked(t *testing.T, r *sim.CheckReport, file string) {
	t.Helper()
	var problems, infos, wantProblems, wantInfos []string
	sort := func(problems, infos *[]string, line int, severity, rule string) {
		if severity == "info" {
			problems = infos
		}
		*problems = append(*problems, fmt.Sprint(line, " ", severity, " ", rule))
	}
	for i, line := range strings.Split(read(t, file), "\n") {
		if mark := findingMark.FindStringSubmatch(line); mark != nil {
			sort(&wantProblems, &wantInfos, i+1, mark[1], mark[2])
		}
	}
	for _, f := range r.Findings {
		if assert.NotEmpty(t, f.Fix, f.Message); f.File == file {
			sort(&problems, &infos, f.Line, string(f.Severity), string(f.Rule))
		}
	}
	assert.ElementsMatch(t, wantProblems, problems)
	assert.Subset(t, infos, wantInfos)
}

func TestCheckFindsEachProblemAtItsLine(t *testing.T) {
	for _, test := range []struct {
		name, fixture string
		says          map[string][]string
	}{
		{"what the release refuses or retires", "upgrade", map[string][]string{
			"ip-address":  {"fix: write 172.16.0.9\n", "write 198.51.100.0/25 for the network, or 198.51.100.77/32"},
			"removed-api": {"removed in 1.25; fix: use apiVersion: batch/v1,", "removed in 1.26; fix: use apiVersion: autoscaling/v2,"},
			"host-users":  {"DaemonSet/kube-system/proxy: cannot take hostUsers: false, because of hostNetwork", "CronJob/default/nightly: could take"},
		}},
		{"objects that come before what they need", "dependencies", map[string][]string{"refused": {"exceeded quota: cards"}}},
		{"invented fields and functions get the real form", "invented", map[string][]string{
			"does-not-compile": {"namespaceObject.metadata.labels", "Object{spec:", ".orValue("},
			"unknown-field":    {"no warn or audit mode", "taints belong on devices", "exactly: {deviceClassName", "spec.resourceClaims"},
			"invalid":          {"reinvocationPolicy: Never"},
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := checked(t, exitFailed, checkFixture(test.fixture))
			assertMarked(t, r, checkFixture(test.fixture))
			for rule, phrases := range test.says {
				for _, phrase := range phrases {
					assert.Contains(t, said(r, rule), phrase)
				}
			}
		})
	}
}

func TestCheckFromShowsOnlyChanges(t *testing.T) {
	for from, want := range map[string][]string{
		"1.35": {"ip-address", "ip-address", "external-ips", "git-repo"},
		"1.33": {"ip-address", "ip-address", "external-ips", "git-repo", "ipvs"},
	} {
		t.Run(from, func(t *testing.T) {
			r := checked(t, exitFailed, "--from", from, checkFixture("upgrade"))
			var rules []string
			for _, f := range r.Findings {
				if f.Severity != "info" && f.Rule != "unreadable" {
					rules = append(rules, string(f.Rule))
				}
			}
			assert.Equal(t, want, rules)
			assert.Contains(t, said(r, "ip-address"), from+" accepts it")
			assert.Positive(t, r.Summary.Unchanged)
		})
	}
}

func TestCheckHonoursFeatureGates(t *testing.T) {
	gang := write(t, "gang.yaml", `apiVersion: scheduling.k8s.io/v1alpha2
kind: PodGroup
metadata: {name: team}
spec:
  podGroupTemplateRef: {workload: {workloadName: job, podGroupTemplateName: all}}
  schedulingPolicy: {gang: {minCount: 2}}
---
apiVersion: scheduling.k8s.io/v1alpha2
kind: Workload
metadata: {name: job}
spec: {podGroupTemplates: [{name: all, schedulingPolicy: {gang: {minCount: 2}}}]}
---
apiVersion: resource.k8s.io/v1beta2
kind: DeviceTaintRule
metadata: {name: drain}
spec: {deviceSelector: {driver: gpu.example.com}, taint: {key: example.com/bad, effect: NoExecute}}
`)
	assert.Contains(t, said(checked(t, exitFailed, gang), "unserved-api"), "--feature-gates GenericWorkload=true")
	assert.Empty(t, checked(t, exitPassed, gang, "--feature-gates", "GenericWorkload=true,DRADeviceTaintRules=true").Findings)
}

func TestCheckFlagsFlawedPolicies(t *testing.T) {
	r := checked(t, exitFailed, checkFixture("cases"), "--policy", checkFixture("flawed"))
	assertMarked(t, r, checkFixture("flawed"))
	assert.Contains(t, said(r, "policy-order"), "a-gold and c-silver")
	assert.Contains(t, said(r, "policy-not-idempotent"), `"mirror/web:1" -> "mirror/mirror/web:1"`)

	// The server's own denials bear out what was read from the expression.
	r = checked(t, exitFailed, checkFixture("cases"), "--policy", checkFixture("atomic"))
	for _, phrase := range []string{"error MutatingAdmissionPolicy/tolerate", "error Deployment/shop/web", "error Job/shop/train", "may not mutate atomic"} {
		assert.Contains(t, said(r, "policy-atomic"), phrase)
	}
}

func TestCheckProbesPoliciesBeyondTheInput(t *testing.T) {
	policy := strings.NewReplacer(`object.spec.containers.all(c, !c.image.endsWith(":latest"))`, `object.spec.initContainers.size() < 3`,
		`!object.spec.?hostNetwork.orValue(false)`, `!has(object.spec.hostNetwrok)`).Replace(read(t, checkFixture("guarded")))
	r := checked(t, exitPassed, write(t, "policy.yaml", policy))
	assert.Contains(t, said(r, "policy-failed"), "no such key: initContainers")
	assert.Contains(t, said(r, "policy-type"), "undefined field 'hostNetwrok'")
}

func TestCheckRunsParametersAndValidations(t *testing.T) {
	r := checked(t, exitFailed, checkFixture("cases"), "--policy", checkFixture("guarded"))
	require.Len(t, r.Diffs, 2)
	assert.Equal(t, "~ spec.replicas: 1 -> 4", r.Diffs[0].Mutations[0].Changes[0].String())
	assert.Regexp(t, `^error Job/shop/train: its pods: denied by the policy pinned .*: pin the image; fix: .*\n$`, said(r, "policy-denied"))
	assert.Contains(t, said(r, "policy-warned"), "leave the host network")
	assert.Contains(t, said(r, "policy-warned"), "audit log: made by a job")
}

func TestCheckGoldenFiles(t *testing.T) {
	cases, recorded := checkFixture("cases"), filepath.Join("testdata", "check", "cases.golden")
	policies := []string{"--policy", "library", "--policy", checkFixture("guarded")}

	written := filepath.Join(t.TempDir(), "new", "cases.golden")
	r := checked(t, exitPassed, append(policies, cases, "--golden", written, "--update-golden")...)
	assert.Equal(t, read(t, recorded), read(t, written))
	assert.Empty(t, said(r, "policy-order")+said(r, "policy-not-idempotent")+said(r, "policy-unmatched"), "the library is sound")
	assert.Contains(t, said(r, "policy-denied"), "info Job/shop/train", "a denial on record is expected")
	checked(t, exitPassed, append(policies, cases, "--golden", recorded)...)

	moved := write(t, "cases.yaml", strings.NewReplacer("retail", "wholesale", "name: train", "name: tune").Replace(read(t, cases)))
	r = checked(t, exitFailed, append(policies, moved, "--golden", recorded)...)
	assert.Contains(t, said(r, "golden"), "recorded: + metadata.labels.team: \"retail\"\nnow:      + metadata.labels.team: \"wholesale\"")
	assert.Contains(t, said(r, "golden"), `"pods of Job/shop/train", which is not in the input`)
	assert.Contains(t, said(r, "policy-denied"), "error Job/shop/tune")
}

func TestCheckCallsNoAddressFromItsInput(t *testing.T) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	require.NoError(t, err)
	var called atomic.Bool
	done := make(chan struct{})
	go func() {
		defer close(done)
		if connection, err := listener.Accept(); err == nil {
			called.Store(true)
			_ = connection.Close()
		}
	}()
	config := fmt.Sprintf(`clientConfig: {url: "https://%s/"}`, listener.Addr())
	hooks := write(t, "hooks.yaml", `apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: hooks}
webhooks:
- {name: pure.example.com, sideEffects: None, admissionReviewVersions: [v1], `+config+`, rules: [&all {apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE], resources: ["*"]}]}
- {name: busy.example.com, sideEffects: NoneOnDryRun, admissionReviewVersions: [v1], `+config+`, rules: [*all]}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.example.com}
spec: {group: example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: api}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Gadget, plural: gadgets}
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], `+config+`}}
  versions:
  - {name: v1, served: true, storage: false, schema: &any {openAPIV3Schema: {type: object}}}
  - {name: v2, served: true, storage: true, schema: *any}
---
{apiVersion: example.com/v1, kind: Gadget, metadata: {name: one}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: mark}
spec:
  reinvocationPolicy: Never
  matchConstraints: {resourceRules: [{apiGroups: [example.com], apiVersions: [v1], operations: [CREATE], resources: [gadgets]}]}
  mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: 'Object{metadata: Object.metadata{labels: {"seen": "yes"}}}'}}]
---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingAdmissionPolicyBinding, metadata: {name: mark}, spec: {policyName: mark}}
`)
	r := checked(t, exitPassed, hooks, checkFixture("cases"))
	require.NoError(t, listener.Close())
	<-done
	assert.False(t, called.Load())
	assert.Zero(t, r.Summary.Warnings+r.Summary.Unchecked)
	assert.Regexp(t, `pure.example.com.* is a candidate.*\n.*busy.example.com.* is no candidate`, said(r, "webhook"))
	require.Len(t, r.Diffs, 1, "policies act on custom resources too")
	assert.Equal(t, "Gadget/one", r.Diffs[0].Object)
}

func TestCheckReadsStdinAndWritesEveryFormat(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	out := t.TempDir()
	cmd := exec.CommandContext(t.Context(), self, "check", "-", "--out", out)
	cmd.Env = append(os.Environ(), asCommand+"=1")
	cmd.Stdin = strings.NewReader(`{apiVersion: v1, kind: ConfigMap, metadata: {name: fine}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: "<bad\e&"}}
---
{apiVersion: example.com/v1, kind: Gizmo, metadata: {name: unknown}}
`)
	text, _ := cmd.Output()
	require.Equal(t, int(exitFailed), cmd.ProcessState.ExitCode())
	assert.Contains(t, string(text), `stdin:3: error: ConfigMap/default/<bad\u001b&: metadata.name`)

	var junit struct {
		Tests    int `xml:"tests,attr"`
		Failures int `xml:"failures,attr"`
		Skipped  int `xml:"skipped,attr"`
	}
	require.NoError(t, xml.Unmarshal([]byte(read(t, out, "junit.xml")), &junit))
	assert.Equal(t, []int{3, 1, 1}, []int{junit.Tests, junit.Failures, junit.Skipped})

	var sarif struct {
		Version string
		Runs    []struct {
			Results []struct {
				RuleID, Level string
				Locations     []struct {
					PhysicalLocation struct{ Region struct{ StartLine int } }
				}
			}
		}
	}
	require.NoError(t, json.Unmarshal([]byte(read(t, out, "check.sarif")), &sarif))
	assert.Equal(t, "{2.1.0 [{[{invalid error [{{{3}}}]} {unchecked warning [{{{5}}}]}]}]}", fmt.Sprint(sarif))
	assert.Contains(t, read(t, out, "check.json"), `"status": "unchecked"`)
}

func TestCheckGoesOnPastADocumentThatIsNotYAML(t *testing.T) {
	file := write(t, "mixed.yaml", `{apiVersion: v1, kind: ConfigMap, metadata: {name: Bad_1}} # error invalid
---
metadata: {name: [open} # error unreadable
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: Bad_2}} # error invalid
`)
	assertMarked(t, checked(t, exitFailed, file), file)
}

func TestCheckRefusesBadUsage(t *testing.T) {
	cases := checkFixture("cases")
	precious := write(t, "precious.yaml", "keep: me\n")
	for _, test := range []struct {
		name string
		args []string
		want string
	}{
		{"no manifests", nil, "was given none"},
		{"a missing file", []string{"absent.yaml"}, "absent.yaml does not exist"},
		{"an empty folder", []string{t.TempDir()}, "has no .yaml"},
		{"an empty pipe", []string{"-", "--policy", "sidecar"}, "no objects to check"},
		{"a version that cannot be emulated", []string{cases, "--from", "1.30"}, "use one of 1.33"},
		{"a misspelt policy", []string{cases, "--policy", "sidcar"}, "did you mean sidecar?"},
		{"an unknown gate", []string{cases, "--feature-gates", "Nope=true"}, "no such gate"},
		{"a missing golden file", []string{cases, "--golden", "absent.golden"}, "--update-golden"},
		{"a golden path that holds something else", []string{cases, "--golden", precious, "--update-golden"}, "not a golden file"},
	} {
		t.Run(test.name, func(t *testing.T) {
			assert.Contains(t, start(t, append([]string{"check"}, test.args...)...).exits(exitBadInput).stderr.String(), test.want)
		})
	}
	assert.Equal(t, "keep: me\n", read(t, precious))
}

func TestPoliciesListsAndPrintsTheLibrary(t *testing.T) {
	assert.Regexp(t, `(?m)^team-label +Copies the namespace's "team" label to its pods, for cost reports$`, start(t, "policies").exits(exitPassed).stdout.String())
	both := start(t, "policies", "sidecar", "team-label").exits(exitPassed).stdout.String()
	assert.Equal(t, 4, checked(t, exitPassed, write(t, "both.yaml", both)).Summary.Objects)
	assert.Contains(t, start(t, "policies", "nope").exits(exitBadInput).stderr.String(), "use one of default-limits")
}
