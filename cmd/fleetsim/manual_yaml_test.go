package main

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"
)

// assumed holds the top-level keys that a page's fragments take for granted, a line for each.
var assumed = map[string]string{
	"node-endpoints.md": "fleet: [{name: l4, count: 1, hourlyCost: 1, gpu: {model: L4, count: 1}}]\nworkloads: [{name: chat, namespace: research, count: 1}]\n",
	"nodes.md":          "workloads: [{name: chat, count: 1}]\n",
	"planning.md":       "clock: virtual\nfleet: [{name: gpu, count: 1, hourlyCost: 20, gpu: {model: H100-80GB, count: 8}}]\nexpect: [pods.pending == 0]\n",
	"results.md":        "manifests: [{library: team-label}]\n",
}

// topLevel splits the first document of a block by key.
func topLevel(t *testing.T, b block) (keys map[string]json.RawMessage) {
	t.Helper()
	require.NoError(t, yaml.Unmarshal([]byte(b.text), &keys), b)
	return keys
}

func isWorkflow(t *testing.T, b block) bool { return topLevel(t, b)["jobs"] != nil }

// asScenario completes a fragment, or gives a scenario that uses the block's Kubernetes objects.
func asScenario(t *testing.T, b block, dir string) string {
	const head = "apiVersion: fleetsim/v1\nkind: Scenario\n"
	keys := topLevel(t, b)
	switch string(keys["kind"]) {
	case `"Scenario"`:
		return b.text
	case "":
		text := b.text
		for line := range strings.Lines(head + assumed[b.page]) {
			if key, _, _ := strings.Cut(line, ":"); keys[key] == nil {
				text += line
			}
		}
		return text
	case `"KubeSchedulerConfiguration"`:
		// The page's own plugin is not in this binary.
		return head + "scheduler: {config: " + save(t, dir, "config.yaml", strings.ReplaceAll(b.text, "TeamPools", "NodeName")) + "}\n"
	}
	return head + "manifests: [" + save(t, dir, "objects.yaml", b.text) + "]\n"
}

func save(t *testing.T, dir, name, text string) string {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	return name
}

// folderFor holds the files that a page's scenarios name.
func folderFor(t *testing.T, page string) string {
	dir := t.TempDir()
	for _, b := range blocks(t, "csv") {
		if b.page == page {
			save(t, dir, "jobs.csv", b.text)
		}
	}
	switch page {
	case "traces.md":
		save(t, dir, "jobs.csv", "Queued at,Wall time,Cards,Memory\n2026-03-02 08:00:00,90,1,16\n")
		save(t, dir, "openb_node_list_gpu_node.csv", "sn,cpu_milli,memory_mib,gpu,model\nn0,48000,2048,4,T4\n")
		save(t, dir, "openb_pod_list_default.csv", "name,cpu_milli,memory_mib,num_gpu,gpu_milli\np0,1000,512,1,500\n")
	case "import.md":
		dump := filepath.Join(t.TempDir(), "dump.json")
		start(t, "run", scenarioFile(t, ""), "--dump", dump, "--set", "fleet=[{name: gpu-node, count: 18, gpu: {model: L4, count: 4}}]").exits(exitPassed)
		start(t, "import", dump, "--out", dir).exits(exitPassed)
	}
	return dir
}

func TestTheManualsYAMLIsValid(t *testing.T) {
	var printed jsonschema.Schema
	require.NoError(t, json.Unmarshal(start(t, "schema").exits(exitPassed).stdout.Bytes(), &printed))
	schema, err := printed.Resolve(nil)
	require.NoError(t, err)
	authority, _, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
	require.NoError(t, err)

	for _, b := range blocks(t, "yaml") {
		if isWorkflow(t, b) {
			continue
		}
		t.Run(b.String(), func(t *testing.T) {
			t.Parallel()
			dir := folderFor(t, b.page)
			text := strings.ReplaceAll(asScenario(t, b, dir), "BASE64_OF_YOUR_CA", base64.StdEncoding.EncodeToString(authority))
			var instance any
			require.NoError(t, yaml.Unmarshal([]byte(text), &instance))
			assert.NoError(t, schema.Validate(instance))
			start(t, "validate", filepath.Join(dir, save(t, dir, "example.yaml", text))).exits(exitPassed)
		})
	}
}
