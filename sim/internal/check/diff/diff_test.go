package diff

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func tree(t *testing.T, text string) Tree {
	t.Helper()
	parsed, err := Parse([]byte(text))
	require.NoError(t, err)
	return parsed
}

func TestChanges(t *testing.T) {
	for _, test := range []struct {
		name, before, after string
		want                []string
	}{
		{"equal objects have none", `{"a":[1,{"b":2}]}`, `{"a":[1,{"b":2}]}`, nil},
		{"a new map is listed by its leaves", `{}`, `{"a":{"b":false,"c/d.e":"<"}}`, []string{`+ a.b: false`, `+ a[c/d.e]: "<"`}},
		{"a new empty map counts", `{}`, `{"emptyDir":{}}`, []string{`+ emptyDir: {}`}},
		{"large numbers keep their digits", `{"a":9007199254740992}`, `{"a":9007199254740993}`, []string{`~ a: 9007199254740992 -> 9007199254740993`}},
		{"a named item is found by its name", `{"c":[{"name":"x"},{"name":"y","v":1}]}`, `{"c":[{"name":"y","v":2}]}`, []string{`- c[name=x]: {"name":"x"}`, `~ c[name=y].v: 1 -> 2`}},
		{"an item put in front shows the new order", `{"c":[{"name":"x"}]}`, `{"c":[{"name":"y"},{"name":"x"}]}`, []string{`+ c[name=y]: {"name":"y"}`, `~ c[*].name: ["x"] -> ["y","x"]`}},
		{"a repeated name is an addition", `{"c":[{"name":"x"}]}`, `{"c":[{"name":"x"},{"name":"x"}]}`, []string{`+ c[1]: {"name":"x"}`}},
		{"an insertion leaves the items after it alone", `{"a":[1,3]}`, `{"a":[1,2,3]}`, []string{`+ a[1]: 2`}},
	} {
		t.Run(test.name, func(t *testing.T) {
			var got []string
			for _, change := range Changes(tree(t, test.before), tree(t, test.after)) {
				got = append(got, change.String())
			}
			assert.Equal(t, test.want, got)
		})
	}
}

func TestDropped(t *testing.T) {
	for _, test := range []struct {
		name, sent, stored string
		want               []string
	}{
		{"zero values are only omitted", `{"a":0,"b":"","c":false,"d":[],"e":{"f":null}}`, `{}`, nil},
		{"a value in another form is kept", `{"cpu":0.5}`, `{"cpu":"500m"}`, nil},
		{"the outermost missing field is named", `{"c":[{"x":{"y":1}}]}`, `{"c":[{},{}]}`, []string{"c[0].x"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			assert.Equal(t, test.want, Dropped(tree(t, test.sent), tree(t, test.stored)))
		})
	}
}
