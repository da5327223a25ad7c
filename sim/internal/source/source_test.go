package source_test

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	kubectlyaml "sigs.k8s.io/yaml"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

const (
	clean     = "name: café\npools:\n- count: 2\n  tier: a\n"
	cleanJSON = `{"name":"café","pools":[{"count":2,"tier":"a"}]}`
)

func utf16(t testing.TB, text string, order unicode.Endianness, mark unicode.BOMPolicy) string {
	encoded, err := unicode.UTF16(order, mark).NewEncoder().String(text)
	require.NoError(t, err)
	return encoded
}

func variants(t testing.TB) map[string]string {
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	return map[string]string{
		"a clean file":                 clean,
		"CRLF":                         crlf,
		"CR alone":                     strings.ReplaceAll(clean, "\n", "\r"),
		"a byte order mark":            "\ufeff" + clean,
		"UTF-16 from PowerShell":       utf16(t, crlf, unicode.LittleEndian, unicode.UseBOM),
		"big-endian UTF-16, unmarked":  utf16(t, clean, unicode.BigEndian, unicode.IgnoreBOM),
		"empty and comment documents":  "---\n# nothing\n---\n" + clean + "---\n...\n",
		"merge keys, own keys winning": "name: café\npools:\n- <<: [&a {count: 1, tier: a}, {tier: b}, *a]\n  count: 2\n",
		"JSON with tabs and escapes":   "{\n\t\"name\": \"caf\\u00e9\",\n\t\"pools\": [{\"count\": 2, \"tier\": \"a\"}]\n}",
		"KYAML":                        "{\n  # comment\n  name: \"café\",\n  pools: [{\n    count: 2,\n    tier: \"a\",\n  }],\n}\n",
	}
}

func only(t *testing.T, text string) *source.Value {
	documents, err := source.Documents("f", []byte(text))
	require.NoError(t, err)
	require.Len(t, documents, 1)
	return documents[0]
}

func onlyProblem(t *testing.T, err error) source.Problem {
	var problems source.Problems
	require.ErrorAs(t, err, &problems)
	require.Len(t, problems, 1, "%v", err)
	assert.NotEmpty(t, problems[0].Fix)
	return problems[0]
}

func TestFilesReadTheSameHoweverTheyAreSaved(t *testing.T) {
	for name, text := range variants(t) {
		t.Run(name, func(t *testing.T) { assert.JSONEq(t, cleanJSON, string(only(t, text).JSON())) })
	}
}

func TestScalarsMeanWhatTheyMeanToKubectl(t *testing.T) {
	for _, scalar := range strings.Fields(`yes No on n "yes" 0644 0x1F 0o17 08 1_000 1e3 1.50 .5 -7 +7 1.2.3 ~ null 2024-01-02 12:30 1Gi 9223372036854775808 '7' Infinity`) {
		text := "v: [" + scalar + "]"
		want, err := kubectlyaml.YAMLToJSON([]byte(text))
		require.NoError(t, err)
		assert.JSONEq(t, string(want), string(only(t, text).JSON()), scalar)
	}
}

func TestJSONDocumentsMayFollowOneAnother(t *testing.T) {
	documents, err := source.Documents("f", []byte("{\"a\": \"\\ud83d\\ude00\\/\"}\n{\n\"b\":\n 2}"))
	require.NoError(t, err)
	require.Len(t, documents, 2)
	assert.Equal(t, "😀/", documents[0].Get("a").Text)
	assert.Equal(t, 3, documents[1].Get("b").Line)
}

func TestMistakesHaveTheirLineAndCause(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
	}
	for _, c := range []struct {
		name, text string
		line       int
		cause      string
	}{
		{"a key is repeated", "a: 1\nb: 2\na: 3\n", 3, `duplicate key "a": it is also on line 1`},
		{"a JSON key is repeated", "{\"a\": 1,\n\"a\": 2}", 2, "duplicate key"},
		{"a line is indented with a tab", "a: 1\nb:\n  c: 1\n\td: 2\n", 4, "tab"},
		{"a line far into a block is out of step", "x: 0\na:\n  b: 1\n  c: 2\n  d: {}\n e: 4\nf: 5\n", 6, "not valid YAML"},
		{"a brace is left open", "a: 1\nb: {c: 1\nd: 2\n", 2, "not valid YAML"},
		{"an anchor is unknown", "a: 1\nb: 2\nc: *nope\nd: 1\n", 3, "unknown anchor"},
		{"a space is a no-break space", "a: 1\nb:\u00a02\nc: 3\n", 2, "no-break space"},
		{"a template is left unfilled", "a: 1\nb: {{ .Values.b }}\n", 2, "template"},
		{"a negation would be read as a tag", "a:\n- !a.exists(b) == c\n", 2, "tag"},
		{"a spaced negation would vanish", "a:\n- ! passed\n", 2, "tag"},
		{"the text is Latin-1", "a: 1\nb: caf\xe9\n", 2, "UTF-8"},
		{"an alias contains itself", "a: &a\n  b: *a\n", 2, "inside the value"},
		{"aliases multiply", bomb, 6, "aliases expand past the limit"},
		{"YAML nests too deep", "a: 1\nb: " + strings.Repeat("[", 200) + strings.Repeat("]", 200), 2, "nested deeper"},
		{"YAML nests past its parser's limit", strings.Repeat("[", 20000), 1, "nested deeper"},
		{"JSON nests too deep", strings.Repeat("[", 200) + strings.Repeat("]", 200), 1, "nested deeper"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := source.Documents("f", []byte(c.text))
			problem := onlyProblem(t, err)
			assert.Equal(t, source.Position{File: "f", Line: c.line}, problem.Position)
			assert.Contains(t, problem.Cause, c.cause)
		})
	}
}

func TestASyntaxErrorCostsOnlyItsOwnDocument(t *testing.T) {
	const text = "a: 1\n---\nb: \"open\nc: 2\n--- # third\nd: &x 3\ne: *x\nd: 4\n---\nf:\n\tg: 5\n...\n%YAML 1.1\n---\nh: |\n  ---\n"
	documents, err := source.SoundDocuments("f", []byte(text))
	var read, refused []string
	for _, document := range documents {
		read = append(read, fmt.Sprintf("%d %s", document.Line, document.JSON()))
	}
	assert.Equal(t, []string{`1 {"a":1}`, `6 {"d":3,"e":3}`, `15 {"h":"---\n"}`}, read)
	var problems source.Problems
	require.ErrorAs(t, err, &problems)
	for _, problem := range problems {
		refused = append(refused, fmt.Sprint(problem.Line, " ", problem.Cause))
	}
	assert.Equal(t, []string{
		"3 not valid YAML: found unexpected end of stream", `8 duplicate key "d": it is also on line 6`,
		"11 this line is indented with a tab, which YAML does not allow",
	}, refused)

	documents, err = source.Documents("f", []byte(text))
	assert.Error(t, err)
	assert.Empty(t, documents)
}

func TestAFileOverTheLimitIsRefusedUnread(t *testing.T) {
	path := filepath.Join(t.TempDir(), "big.csv")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	require.NoError(t, os.Truncate(path, source.MaxFileSize+1))
	_, err := source.ReadFile(nil, path)
	assert.ErrorContains(t, err, "larger than the limit of 256 MiB")
	require.NoError(t, os.Truncate(path, source.MaxDocumentSize+1))
	_, err = source.ReadDocuments(nil, path)
	assert.ErrorContains(t, err, "larger than the limit of 64 MiB")
}

func TestWholeNumbers(t *testing.T) {
	for text, want := range map[string]int64{"8": 8, `"8"`: 8, "8.0": 8, "1_000": 1000, "1e3": 1000} {
		var r source.Reader
		assert.Equal(t, want, r.Int(only(t, "{count: "+text+"}").Get("count"), -1, 0, 1000), text)
		assert.Empty(t, r.Problems, text)
	}
	for text, cause := range map[string]string{
		"1,000": "ambiguous", "1.000": "ambiguous", "010": "ambiguous", "2.5": "whole number", "ten": "whole number",
		"1001": "past the limit", "1e400": "past the limit", "-1": "at least 0", "[1]": "a list",
	} {
		for _, form := range []string{"{count: %s, next: 1}", "count: %s\nnext: 1"} {
			var r source.Reader
			v := only(t, fmt.Sprintf(form, text))
			r.Mapping(v, "it", "count", "next")
			r.Int(v.Get("count"), 0, 0, 1000)
			assert.Contains(t, onlyProblem(t, r.Err()).Cause, cause, text)
		}
	}
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{"0": 0, "90s": 90 * time.Second, "1h30m": 90 * time.Minute, "1d": 24 * time.Hour, "1.5d6h": 42 * time.Hour} {
		got, err := source.ParseDuration(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for text, cause := range map[string]string{"90": "no unit", "-1s": "negative", "": "not a duration", "1h1d": "not a duration", "1M": "not a duration", "36501d": "100 years", "99999999999h": "100 years"} {
		_, err := source.ParseDuration(text)
		assert.ErrorContains(t, err, cause, text)
	}
}

func TestAQuantityWithAStrayUnitGetsBothReadings(t *testing.T) {
	_, err := source.ParseQuantity("16G B")
	assert.ErrorContains(t, err, "write 16Gi for powers of 1024, or 16G for powers of 1000")
	_, err = source.ParseQuantity("1e-999999999")
	assert.ErrorContains(t, err, "not a quantity")
}

func TestOverrides(t *testing.T) {
	const base = `{fleet: [{name: a, count: 1}, {name: a.b, count: 1}], d: 1m}`
	for assignment, want := range map[string]string{
		"fleet.a.count=2":          `{fleet: [{name: a, count: 2}, {name: a.b, count: 1}], d: 1m}`,
		"fleet.a.b.count=2":        `{fleet: [{name: a, count: 1}, {name: a.b, count: 2}], d: 1m}`,
		"fleet[1]={name: c}":       `{fleet: [{name: a, count: 1}, {name: c}], d: 1m}`,
		"fleet.a.labels.x.io/t=on": `{fleet: [{name: a, count: 1, labels: {x.io/t: on}}, {name: a.b, count: 1}], d: 1m}`,
		"d.exponential=a: b=c":     `{fleet: [{name: a, count: 1}, {name: a.b, count: 1}], d: {exponential: "a: b=c"}}`,
	} {
		v := only(t, base)
		require.NoError(t, source.Override(v, assignment))
		assert.JSONEq(t, string(only(t, want).JSON()), string(v.JSON()), assignment)
	}
	for assignment, cause := range map[string]string{"fleet": "PATH=VALUE", "fleet.zz.count=1": `no item named "zz"`, "d={a": "not valid YAML"} {
		problem := onlyProblem(t, source.Override(only(t, base), assignment))
		assert.Equal(t, "--set "+assignment, problem.String())
		assert.Contains(t, problem.Cause, cause)
	}
}

func TestAnOverrideLeavesOtherUsesOfAnAnchorAlone(t *testing.T) {
	v := only(t, "a: &x {count: 1}\nb: *x\n")
	require.NoError(t, source.Override(v, "a.count=2"))
	assert.JSONEq(t, `{"a":{"count":2},"b":{"count":1}}`, string(v.JSON()))
}

func TestProblemsPrintOnceEachInLineOrder(t *testing.T) {
	var problems source.Problems
	require.NoError(t, problems.Err())
	for _, line := range []int{9, 2, 9} {
		problems.Add(source.Position{File: "f", Line: line}, "wrong", "mend it")
	}
	assert.EqualError(t, problems.Err(), "f:2: wrong\n  fix: mend it\nf:9: wrong\n  fix: mend it")
}

func FuzzDocuments(f *testing.F) {
	for _, text := range variants(f) {
		f.Add([]byte(text))
	}
	f.Add([]byte("a: [\n---\nb: &x 1\nc: *x\n...\n%YAML 1.1\n---\n\td"))
	f.Fuzz(func(t *testing.T, data []byte) {
		documents, err := source.SoundDocuments("f", data)
		if err != nil {
			var problems source.Problems
			require.ErrorAs(t, err, &problems)
			require.Positive(t, problems[0].Line)
		}
		for _, document := range documents {
			require.True(t, json.Valid(document.JSON()), "%s", document.JSON())
		}
	})
}

func FuzzTextStream(f *testing.F) {
	for _, text := range variants(f) {
		f.Add([]byte(text))
	}
	f.Add([]byte("\ufeffa\r\r\n\ufeffb \ufeff\r\ufeff\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := io.ReadAll(source.TextStream(iotest.OneByteReader(strings.NewReader(string(data)))))
		require.NoError(t, err)
		// Text drops only one mark of several in a row.
		if want, err := source.Text("f", data); err == nil && !strings.Contains(string(want), "\n\ufeff") {
			require.Equal(t, string(want), string(got))
		}
	})
}

func FuzzOverride(f *testing.F) {
	for _, seed := range []string{"fleet.a.count=2", "fleet[0]={name: c}", "fleet.a.labels.x.io/t=on", "d.e=a: b=c", "fleet[", "=", "d={a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, assignment string) {
		v := only(t, `{fleet: [{name: a, count: 1}, {name: a.b}], d: 1m}`)
		if err := source.Override(v, assignment); err != nil {
			require.ErrorAs(t, err, new(source.Problems))
		}
		require.True(t, json.Valid(v.JSON()), "%s", v.JSON())
	})
}

func FuzzUnits(f *testing.F) {
	for _, seed := range []string{"0", "1h30m", "1.5d6h", "36501d", "16Gi", "16G B", "1e-999999999", "500m"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := source.ParseDuration(text); err == nil {
			require.True(t, d >= 0 && d <= source.MaxDuration, d)
			if standard, err := time.ParseDuration(text); err == nil {
				require.Equal(t, standard, d)
			}
		}
		if _, err := source.ParseQuantity(text); err != nil {
			require.ErrorAs(t, err, new(source.Problem))
		}
	})
}
