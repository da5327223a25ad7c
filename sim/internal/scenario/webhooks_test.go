package scenario

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// parseRest reads a scenario whose given text starts at line 3.
func parseRest(rest string) (*Scenario, error) {
	return Parse("s.yaml", []byte("apiVersion: fleetsim/v1\nkind: Scenario\n"+rest), ".", Options{})
}

func TestLibraryPoliciesAreCopiedAndConfined(t *testing.T) {
	s, err := parseRest("manifests:\n- {library: team-label, copies: 2, namespace: ml}")
	require.NoError(t, err)
	require.Len(t, s.Manifests, 4)
	assert.Equal(t, "MutatingAdmissionPolicy/team-label.ml", s.Manifests[0].ID())
	assert.Equal(t, "s.yaml:4", s.Manifests[3].LineOf("spec").String())
	assert.JSONEq(t, `{"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingAdmissionPolicyBinding", "metadata": {"name": "team-label.ml-2"},
		"spec": {"policyName": "team-label.ml-2", "matchResources": {"namespaceSelector": {
			"matchLabels": {"kubernetes.io/metadata.name": "ml"}, "matchExpressions": [{"key": "team", "operator": "Exists"}]}}}}`, string(s.Manifests[3].JSON))
}

func TestWebhookMistakesHaveALineAndAFix(t *testing.T) {
	own := func(client string) string {
		return "cluster: {callWebhooks: true}\nmanifests:\n- apiVersion: admissionregistration.k8s.io/v1\n  kind: MutatingWebhookConfiguration\n" +
			"  metadata: {name: own}\n  webhooks:\n  - name: own.example.com\n    clientConfig: " + client
	}
	for name, c := range map[string]struct{ text, line, want string }{
		"a misspelt policy":               {"manifests:\n- {library: sidecra}", "s.yaml:4", "sidecar"},
		"a policy under an old version":   {"cluster: {emulatedVersion: 1.35}\nmanifests: [{library: sidecar}]", "s.yaml:4", "needs Kubernetes 1.36"},
		"a webhook with nothing to do":    {"webhooks: [{name: a}]", "s.yaml:3", "library"},
		"a timeout that is no whole one":  {"webhooks: [{name: a, library: sidecar, timeout: 500ms}]", "s.yaml:3", "whole seconds"},
		"a delay on the virtual clock":    {"clock: virtual\nwebhooks: [{name: a, library: sidecar, delay: 1ms}]", "s.yaml:4", "clock: real"},
		"an outage of an unknown webhook": {"webhooks: [{name: rival, library: sidecar}]\nevents: [{at: 1s, failWebhook: {name: rivla}}]", "s.yaml:4", "rival"},
		"a webhook on another machine":    {own(`{url: "https://hooks.example.com/x"}`), "s.yaml:10", "not on loopback"},
		"a webhook behind a Service":      {own(`{service: {name: a, namespace: b}}`), "s.yaml:10", "behind a Service"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := parseRest(c.text)
			assert.ErrorContains(t, err, c.line)
			assert.ErrorContains(t, err, c.want)
		})
	}
}
