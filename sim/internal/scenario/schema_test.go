package scenario_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

const repository = "../../../"

// editor holds the schema as it is printed.
type editor struct {
	t *testing.T
	*jsonschema.Resolved
}

func newEditor(t *testing.T) editor {
	generated, err := scenario.Schema()
	require.NoError(t, err)
	printed, err := json.Marshal(generated)
	require.NoError(t, err)
	var schema jsonschema.Schema
	require.NoError(t, json.Unmarshal(printed, &schema))
	resolved, err := schema.Resolve(nil)
	require.NoError(t, err)
	return editor{t, resolved}
}

func (e editor) check(document *source.Value) error {
	var instance any
	require.NoError(e.t, json.Unmarshal(document.JSON(), &instance))
	return e.Validate(instance)
}

// keys gives the keys of each mapping that has fixed ones, by a path such as .fleet.gpu.
// A path leaves out lists, and has * for a key of the user's own.
func (e editor) keys() map[string]map[string]*jsonschema.Schema {
	found := map[string]map[string]*jsonschema.Schema{}
	var visit func(path string, s *jsonschema.Schema)
	visit = func(path string, s *jsonschema.Schema) {
		if s == nil {
			return
		}
		if s.Properties != nil {
			found[path] = s.Properties
		}
		for key, value := range s.Properties {
			visit(path+"."+key, value)
		}
		visit(path+".*", s.AdditionalProperties)
		for _, inner := range append([]*jsonschema.Schema{s.Items}, s.AnyOf...) {
			visit(path, inner)
		}
	}
	visit("", e.Schema())
	return found
}

func documents(t *testing.T, text string) []*source.Value {
	t.Helper()
	all, err := source.Documents("s.yaml", []byte(text))
	require.NoError(t, err)
	return all
}

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

var specimenFiles = fstest.MapFS{
	"scheduler.yaml": files["scheduler.yaml"], "nodes.csv": files["nodes.csv"], "jobs.csv": files["jobs.csv"],
	"wide.csv":           {Data: []byte("a,b,c,d,e,f,g,h,i,j,k\njob,0,0,60,60,1,1,1,10,,L4\n")},
	"namespace.yaml":     {Data: []byte("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}")},
	"cluster/index.json": {Data: []byte(`{"format": 1}`)},
}

func problemsIn(document *source.Value) source.Problems {
	_, err := scenario.Parse("s.yaml", document.JSON(), ".", scenario.Options{Files: specimenFiles, Alternative: new(0)})
	problems, _ := errors.AsType[source.Problems](err)
	return problems
}

// place is a value within a valid scenario.
type place struct {
	path            string
	document, value *source.Value
}

// with calls try while the value is another.
func (p place) with(other source.Value, try func()) {
	original := *p.value
	other.Key = original.Key
	*p.value = other
	try()
	*p.value = original
}

// places lists the values of every-key.yaml, but for the insides of Kubernetes objects.
func places(t *testing.T) (all []place) {
	for _, document := range documents(t, readText(t, "testdata/every-key.yaml")) {
		document.Items = append(documents(t, head)[0].Items, document.Items...)
		require.Empty(t, problemsIn(document), "%s", document.JSON())
		var visit func(path string, v *source.Value)
		visit = func(path string, v *source.Value) {
			all = append(all, place{path, document, v})
			if v != document && v.Get("kind") != nil || v.Key == "template" {
				return
			}
			for _, item := range v.Items {
				switch {
				case v.Kind == source.List:
					visit(path, item)
				case slices.Contains([]string{"featureGates", "labels", "images", "vary"}, v.Key):
					visit(path+".*", item)
				default:
					visit(path+"."+item.Key, item)
				}
			}
		}
		visit("", document)
	}
	return all
}

func TestTheSchemaHasTheReadersKeysAndNoOthers(t *testing.T) {
	const stranger = "qqqqqqqq"
	e := newEditor(t)
	inReader := map[string][]string{}
	for _, p := range places(t) {
		if p.value.Kind != source.Map {
			continue
		}
		wider := *p.value
		wider.Items = append(slices.Clone(wider.Items), &source.Value{Key: stranger, Kind: source.String, Text: "1"})
		p.with(wider, func() {
			for _, problem := range problemsIn(p.document) {
				// The reader answers a key like no other with all that it takes.
				if list, ok := strings.CutPrefix(problem.Fix, "use one of "); ok && strings.HasPrefix(problem.Cause, `unknown key "`+stranger) {
					inReader[p.path] = slices.Sorted(strings.SplitSeq(list, ", "))
					assert.Error(t, e.check(p.document), "the schema takes any key in %s", p.path)
				}
			}
		})
	}
	inSchema := map[string][]string{}
	for path, keys := range e.keys() {
		inSchema[path] = slices.Sorted(maps.Keys(keys))
	}
	assert.Equal(t, inReader, inSchema)
}

// A key that is in a form but that the reader never looks at would be ignored in silence.
func TestEveryKeyIsRead(t *testing.T) {
	// The reader knows these only to refuse them, so no valid scenario has them.
	read := sets.New(".tokens.arrival.poisson", ".reads.arrival.poisson")
	nonsense := *documents(t, "[[[1]]]")[0]
	for _, p := range places(t) {
		p.with(nonsense, func() { assert.NotEmpty(t, problemsIn(p.document), "%s is not read", p.path) })
		read.Insert(p.path)
	}
	for path, keys := range newEditor(t).keys() {
		for key := range keys {
			assert.True(t, read.Has(path+"."+key), "every-key.yaml lacks %s.%s", path, key)
		}
	}
}

func TestTheSchemaAcceptsWhateverTheReaderDoes(t *testing.T) {
	e := newEditor(t)
	others := documents(t, `[null, "", 0, "0", 2, "+2", "1_0", "1e1", -2, 0.5, ".5", 1.34, v1.34, true, "Yes", "oFF", word,
		1d12h, 1.5h, 500µs, 500m, 2G, 1.5Gi, 2e9, 3 / Min, .5/10m, {}, []]`)[0].Items
	tried := sets.New[string]()
	for _, p := range places(t) {
		variants := []source.Value{*p.value, {Kind: source.List, Items: []*source.Value{new(*p.value)}}}
		if text := p.value.Scalar(); text != "" {
			variants = append(variants, source.Value{Kind: source.String, Text: strings.ToUpper(text)}, source.Value{Kind: source.String, Text: strings.ToLower(text)})
		}
		if shape := fmt.Sprint(p.path, p.value.Key, p.value.Kind); !tried.Has(shape) {
			tried.Insert(shape)
			for _, other := range others {
				variants = append(variants, *other)
			}
		}
		for _, variant := range variants {
			p.with(variant, func() {
				if problemsIn(p.document) == nil {
					assert.NoError(t, e.check(p.document), "%s: %s", p.path, variant.JSON())
				}
			})
		}
	}
	assert.NoError(t, e.check(documents(t, head+everything)[0]))
}

func TestTheProjectsScenariosMeetTheSchema(t *testing.T) {
	e := newEditor(t)
	for pattern, start := range map[string]string{
		"scenarios/*.yaml": "", "bench/scenarios/*.yaml": "", "bench/counts/scenario.yaml": "", "sim/up.yaml": "",
		"sim/internal/replay/testdata/transcripts/*": head,
	} {
		paths, err := filepath.Glob(repository + pattern)
		require.NoError(t, err)
		require.NotEmpty(t, paths, pattern)
		for _, path := range paths {
			text, _, _ := strings.Cut(readText(t, path), "\n----\n")
			assert.NoError(t, e.check(documents(t, start+text)[0]), path)
		}
	}
}

func TestTheSchemaFlagsTypicalMistakes(t *testing.T) {
	e := newEditor(t)
	// Each has a sound twin, so that it fails for the reason given.
	for name, c := range map[string]struct{ body, right, wrong string }{
		"a misspelt key":               {"%s: real", "clock", "clok"},
		"an unknown word":              {"clock: %s", "VIRTUAL", "virtually"},
		"an unknown version":           {"cluster: {emulatedVersion: %s}", "1.35", "1.3"},
		"a word for a boolean":         {"cluster: {shortcuts: %s}", "off", "never"},
		"a duration without a unit":    {"until: %s", "90s", "90"},
		"a duration in weeks":          {"until: %s", "7d", "1w"},
		"a pool outside a list":        {"fleet: %s", "[{name: a, count: 1}]", "{name: a, count: 1}"},
		"a pool without a name":        {"fleet: [{%s count: 1}]", "name: a,", ""},
		"a pool without a count":       {"fleet: [{name: a, count: %s}]", "0", "null"},
		"a negative count":             {"fleet: [{name: a, count: %s}]", "1", "-1"},
		"half a node":                  {"fleet: [{name: a, count: %s}]", "1", "1.5"},
		"digits grouped by a comma":    {"fleet: [{name: a, count: %s}]", "1_000", `"1,000"`},
		"gigabytes":                    {"fleet: [{name: a, count: 1, memory: %s}]", "16G", "16GB"},
		"an unknown model":             {"fleet: [{name: a, count: 1, gpu: {count: 1, model: %s}}]", "h100-80gb", "H100"},
		"a workload without a count":   {"workloads: [{name: a, %s}]", "count: 1", "cpu: 1"},
		"a number for gpu":             {"workloads: [{name: a, count: 1, gpu: %s}]", "{count: 1}", "1"},
		"a rate without a unit":        {"workloads: [{name: a, count: 1, arrival: {rate: %s}}]", "5/s", "5"},
		"two kinds of arrival":         {"workloads: [{name: a, count: 1, arrival: {rate: 5/s, poisson: %s}}]", "null", "5/s"},
		"half a distribution":          {"workloads: [{name: a, count: 1, duration: {lognormal: {median: 1m, %s}}}]", "p99: 1h", ""},
		"an unknown library policy":    {"manifests: [{library: %s}]", "sidecar", "sidecars"},
		"an object without a kind":     {"manifests: [{apiVersion: v1, %s metadata: {name: a}}]", "kind: Namespace,", ""},
		"an event without a time":      {"events: [{%s expect: 'true'}]", "at: 1s,", ""},
		"an event without an action":   {"events: [{at: 1s, %s}]", "expect: 'true'", ""},
		"an event with two actions":    {"events: [{at: 1s, expect: 'true', %s}]", "", "apply: namespace.yaml"},
		"an expression that is a map":  {"expect:\n- %s", `"true ? true : false"`, "true ? true : false"},
		"nodes by both name and pool":  {"fleet: [{name: a, count: 1}]\nevents: [{at: 1s, failNodes: {pool: a, %s}}]", "", "names: [a-0]"},
		"a range without its greatest": {"fleet: [{name: a, count: 1}]\nplan: {vary: {a: {%s: 1}}}", "max", "min"},
	} {
		right, wrong := documents(t, head+fmt.Sprintf(c.body, c.right))[0], documents(t, head+fmt.Sprintf(c.body, c.wrong))[0]
		assert.NoError(t, e.check(right), name)
		assert.Empty(t, problemsIn(right), name)
		assert.Error(t, e.check(wrong), name)
		assert.NotEmpty(t, problemsIn(wrong), name)
	}
}

func TestEveryKeyIsDocumented(t *testing.T) {
	pages, err := filepath.Glob(repository + "docs/*.md")
	require.NoError(t, err)
	word, span, block := regexp.MustCompile(`\w+`), regexp.MustCompile("`[^`\n]+`"), regexp.MustCompile("(?s)```.*?```")
	// A key counts where prose or a table names it, if that section or the page's opening mentions its mapping.
	type section struct{ mentions, names []string }
	var sections []section
	for _, page := range pages {
		parts := strings.Split(readText(t, page), "\n## ")
		for _, text := range parts {
			code := span.FindAllString(block.ReplaceAllString(text, ""), -1)
			sections = append(sections, section{word.FindAllString(parts[0]+" "+text, -1), word.FindAllString(strings.Join(code, " "), -1)})
		}
	}
	for path, keys := range newEditor(t).keys() {
		steps := word.FindAllString("Scenario"+path, -1)
		for key, schema := range keys {
			assert.NotEmpty(t, schema.Description, "%s.%s has nothing to show on hover", path, key)
			assert.True(t, slices.ContainsFunc(sections, func(s section) bool {
				return slices.Contains(s.mentions, steps[len(steps)-1]) && slices.Contains(s.names, key)
			}), "docs/ lacks %s.%s", path, key)
		}
	}
}
