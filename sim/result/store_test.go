package result

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func stored(t testing.TB, version int) string {
	data, err := os.ReadFile(fmt.Sprintf("../../fixtures/stored/v%d/baseline.json", version))
	require.NoError(t, err)
	return string(data)
}

func TestEveryReleasedVersionOpens(t *testing.T) {
	for version := 1; version <= SchemaVersion; version++ {
		r, err := Parse([]byte(stored(t, version)))
		require.NoError(t, err)
		assert.Equal(t, Pods{Submitted: 34, Running: 32, Pending: 2}, r.Pods)
		assert.Equal(t, Numbers{100, 100, 100, 100}, r.Charts.Nodes[0].CardPercents)

		var again strings.Builder
		require.NoError(t, r.WriteJSON(&again))
		reread, err := Parse([]byte(again.String()))
		require.NoError(t, err)
		assert.Equal(t, r, reread)
	}
}

// leaves flattens a JSON document to the text of its values, by path.
func leaves(t *testing.T, path string, document []byte, into map[string]string) map[string]string {
	var object map[string]json.RawMessage
	var list []json.RawMessage
	require.True(t, json.Valid(document))
	switch {
	case json.Unmarshal(document, &object) == nil && len(object) > 0:
		for key, value := range object {
			leaves(t, path+"."+key, value, into)
		}
	case json.Unmarshal(document, &list) == nil && len(list) > 0:
		for i, value := range list {
			leaves(t, fmt.Sprintf("%s[%d]", path, i), value, into)
		}
	default:
		into[path] = string(document)
	}
	return into
}

func assertOpensWhole[T interface{ WriteJSON(io.Writer) error }](t *testing.T, parse func([]byte) (T, error), name string) {
	for version := 1; version <= SchemaVersion; version++ {
		data, err := os.ReadFile(fmt.Sprintf("../../fixtures/stored/v%d/%s", version, name))
		require.NoError(t, err)
		opened, err := parse(data)
		require.NoError(t, err, name)
		var again bytes.Buffer
		require.NoError(t, opened.WriteJSON(&again))
		kept := leaves(t, "", again.Bytes(), map[string]string{})
		for path, value := range leaves(t, "", data, map[string]string{}) {
			assert.Equal(t, value, kept[path], "%s%s", name, path)
		}
	}
}

func TestOpeningLosesNoStoredValue(t *testing.T) {
	assertOpensWhole(t, Parse, "baseline.json")
	assertOpensWhole(t, Parse, "run/result.json")
	assertOpensWhole(t, ParsePlan, "plan/result.json")
	assertOpensWhole(t, ParseComparison, "comparison/comparison.json")
}

func TestParseRefuses(t *testing.T) {
	whole := stored(t, 1)
	for want, text := range map[string]string{
		"damaged at line 2":     "{\n,",
		"not a fleetsim result": `{"schemaVersion": "one"}`,
		"newer fleetsim":        `{"schemaVersion": 2, "pods": "anything"}`,
		"it has no scenario":    `{"schemaVersion": 1}`,
		"pods.submitted":        strings.Replace(whole, `"submitted": 34`, `"submitted": "34"`, 1),
		"its clock":             strings.Replace(whole, `"clock": "real"`, `"clock": ""`, 1),
	} {
		_, err := Parse([]byte(text))
		assert.ErrorContains(t, err, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(stored(f, 1))
	f.Add("null")
	f.Fuzz(func(t *testing.T, text string) {
		r, err := Parse([]byte(text))
		assert.NotEqual(t, r == nil, err == nil)
	})
}

func TestEveryFieldIsDocumented(t *testing.T) {
	manual, err := os.ReadFile("../../docs/results.md")
	require.NoError(t, err)
	code := strings.Join(regexp.MustCompile("`[^`\n]+`").FindAllString(string(manual), -1), " ")
	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		switch typ.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map:
			visit(typ.Elem())
		case reflect.Struct:
			for field := range typ.Fields() {
				name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
				assert.True(t, regexp.MustCompile(`\b`+name+`\b`).MatchString(code), "docs/results.md lacks %s", name)
				visit(field.Type)
			}
		}
	}
	visit(reflect.TypeFor[Result]())
	visit(reflect.TypeFor[Comparison]())
}
