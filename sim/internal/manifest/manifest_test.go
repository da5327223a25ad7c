package manifest_test

import (
	"encoding/json"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

const pod = `apiVersion: v1
kind: Pod
metadata:
  name: web
  labels:
    example.com/tier: a
spec:
  containers:
  - {name: first, image: a}
  - name: second
    image: b
    resources:
      limits:
        nvidia.com/gpu: 1
`

func namespace(name string) string {
	return "{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}"
}

func ids(objects []manifest.Object) (names []string) {
	for _, object := range objects {
		names = append(names, object.ID())
	}
	return names
}

func TestFieldPathsLeadToTheirLines(t *testing.T) {
	var loader manifest.Loader
	encoded, err := json.Marshal(loader.Parse("f", []byte(pod))[0])
	require.NoError(t, err)
	var object manifest.Object
	require.NoError(t, json.Unmarshal(encoded, &object))
	for path, line := range map[string]int{
		"": 1, "status.phase": 1, "metadata.labels[example.com/tier]": 6, "spec.containers[0].image": 9, "spec.containers[1].image": 11,
		"spec.containers[1].ports[0]": 10, "spec.containers[1].resources.limits.nvidia.com/gpu": 14, "spec.volumes": 7,
	} {
		assert.Equal(t, source.Position{File: "f", Line: line}, object.LineOf(path), path)
	}
}

func TestEveryWayOfHoldingSeveralObjects(t *testing.T) {
	for name, text := range map[string]string{
		"documents":           namespace("a") + "\n---\n# none\n---\n" + namespace("b"),
		"a List":              "{apiVersion: v1, kind: List, metadata: {resourceVersion: ''}, items: [" + namespace("a") + ", " + namespace("b") + "]}",
		"a typed list":        "{apiVersion: v1, kind: NamespaceList, items: [{metadata: {name: a}}, {metadata: {name: b}}]}",
		"a plain list":        "- " + namespace("a") + "\n- " + namespace("b"),
		"an empty List first": "{apiVersion: v1, kind: List, items: []}\n---\n[" + namespace("a") + ", " + namespace("b") + "]",
	} {
		t.Run(name, func(t *testing.T) {
			var loader manifest.Loader
			objects := loader.Parse("f", []byte(text))
			require.NoError(t, loader.Problems.Err())
			require.Equal(t, []string{"Namespace/a", "Namespace/b"}, ids(objects))
			assert.JSONEq(t, `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"b"}}`, string(objects[1].JSON))
		})
	}
}

func TestAFolderIsReadInOrderAndNamesWhatItSkips(t *testing.T) {
	loader := manifest.Loader{Files: fstest.MapFS{
		"dir/2.YML": {Data: []byte(namespace("b"))}, "dir/1.yaml": {Data: []byte(namespace("a"))}, "dir/3.yaml": {Data: []byte("# later")},
		"dir/notes.txt": {}, "dir/sub/4.yaml": {Data: []byte(namespace("c"))}, "bare/notes.txt": {},
	}}
	at := source.Position{File: "s", Line: 4}
	assert.Equal(t, []string{"Namespace/a", "Namespace/b"}, ids(loader.Load("dir", at)))
	require.Len(t, loader.Notes, 2)
	assert.Contains(t, loader.Notes[0].Message, "3.yaml holds no objects")
	assert.Contains(t, loader.Notes[1].Message, "notes.txt, sub")

	loader.Load("bare", at)
	loader.Load("gone.yaml", at)
	assert.ErrorContains(t, loader.Problems, "s:4: the folder bare has no")
	assert.ErrorContains(t, loader.Problems, "s:4: gone.yaml does not exist")
}

func TestMistakesGetTheirLineAndTheRightForm(t *testing.T) {
	const dra, admission = "resource.k8s.io/v1", "admissionregistration.k8s.io/v1"
	for _, c := range []struct {
		name, apiVersion, kind, body string
		line                         int
		want                         string
	}{
		{"taints on a class", dra, "DeviceClass", "spec:\n  taints: []", 5, "taints belong on devices"},
		{"a class directly in a claim", dra, "ResourceClaim", "spec:\n  deviceClassName: a", 5, "exactly: {deviceClassName"},
		{"a claim's name in a container", "v1", "Pod", "spec:\n  containers:\n  - resources: {claims: [{resourceClaimName: a}]}", 6, "spec.resourceClaims"},
		{"actions on a mutating binding", admission, "MutatingAdmissionPolicyBinding", "spec:\n  validationActions: [Deny]", 5, "no warn or audit"},
		{"no reinvocation policy", admission, "MutatingAdmissionPolicy", "spec: {}", 4, "reinvocationPolicy: Never"},
		{"an invented function", admission, "MutatingAdmissionPolicy", "spec:\n  reinvocationPolicy: Never\n  variables:\n  - expression: object.withField('a', 1)", 7, "Object{"},
		{"a field in the wrong case", "v1", "Pod", "spec:\n  nodename: a", 5, "did you mean nodeName?"},
		{"a field one level too high", "v1", "Pod", "containers: []", 4, "move it under spec"},
		{"a word that YAML reads as a boolean", "v1", "ConfigMap", "data:\n  debug: on", 5, "put it in quotes"},
		{"a bad quantity", "v1", "Pod", "spec:\n  overhead:\n    memory: 16GB", 6, "16Gi"},
		{"a number too large for its field", "apps/v1", "Deployment", "spec:\n  replicas: 3000000000", 5, "int32"},
		{"a kind in the wrong group", "v1", "Deployment", "", 1, "apiVersion: apps/v1"},
		{"a kind in the wrong version", dra, "DeviceTaintRule", "", 1, "resource.k8s.io/v1beta2"},
		{"a misspelt kind", "apps/v1", "Deploymnet", "", 2, "did you mean Deployment?"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var loader manifest.Loader
			assert.Empty(t, loader.Parse("f", []byte("apiVersion: "+c.apiVersion+"\nkind: "+c.kind+"\nmetadata: {name: x}\n"+c.body)))
			require.Len(t, loader.Problems, 1)
			assert.Equal(t, c.line, loader.Problems[0].Line)
			assert.Contains(t, loader.Problems[0].Error(), c.want)
		})
	}
}

func TestEveryUnknownFieldIsReported(t *testing.T) {
	var loader manifest.Loader
	loader.Parse("f", []byte(pod+"  one: 1\n  two: 2\n"))
	require.Len(t, loader.Problems, 2)
	assert.Equal(t, []int{15, 16}, []int{loader.Problems[0].Line, loader.Problems[1].Line})
}

func TestACustomResourceIsLeftToTheServer(t *testing.T) {
	var loader manifest.Loader
	objects := loader.Parse("f", []byte("{apiVersion: example.com/v1, kind: AllowList, metadata: {name: a, namespace: b}, spec: {any: 1}}"))
	assert.Equal(t, []string{"AllowList/b/a"}, ids(objects))
	assert.Nil(t, objects[0].Typed())
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(pod))
	f.Add([]byte("{apiVersion: v1, kind: List, items: [" + namespace("a") + ", 7]}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var loader manifest.Loader
		for _, object := range loader.Parse("f", data) {
			require.True(t, json.Valid(object.JSON))
			require.NotEmpty(t, object.Kind)
		}
	})
}
