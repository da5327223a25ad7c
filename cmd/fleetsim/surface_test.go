package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"go/constant"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetsim/fleetsim/fixtures"
	"github.com/fleetsim/fleetsim/scenarios"
	"github.com/fleetsim/fleetsim/sim"
)

const (
	modulePrefix = "github.com/fleetsim/fleetsim/"
	surfaceFile  = "testdata/surface.txt"
)

var extendSurface = flag.Bool("extend", false, "add what is new to "+surfaceFile)

// TestSurface holds all that a program, script or scenario can name against the listing of what was released.
func TestSurface(t *testing.T) {
	now := sets.New(slices.Concat(goSurface(t), commandSurface(newRootCommand(nil)), namedSurface(), scenarioSurface(t))...)
	released := sets.New(strings.FieldsFunc(read(t, surfaceFile), func(r rune) bool { return r == '\n' })...)

	for _, line := range sets.List(now) {
		assert.NotContains(t, line, "/internal/", "no user can name this type")
	}
	if gone := released.Difference(now); len(gone) > 0 {
		t.Errorf("These were released, and are gone or changed. Keep them, and add the new form beside them:\n%s", strings.Join(sets.List(gone), "\n"))
	}
	if *extendSurface {
		require.NoError(t, os.WriteFile(surfaceFile, []byte(strings.Join(sets.List(released.Union(now)), "\n")+"\n"), 0o666))
	} else if added := now.Difference(released); len(added) > 0 {
		t.Errorf("These are new. If they are to be kept for good, run go test ./cmd/fleetsim -run TestSurface -extend:\n%s", strings.Join(sets.List(added), "\n"))
	}
}

func commandSurface(cmd *cobra.Command) []string {
	lines := []string{"command " + cmd.CommandPath()}
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		lines = append(lines, fmt.Sprintf("command %s --%s %s=%s", cmd.CommandPath(), f.Name, f.Value.Type(), f.DefValue))
		if f.Shorthand != "" {
			lines = append(lines, fmt.Sprintf("command %s -%s is --%s", cmd.CommandPath(), f.Shorthand, f.Name))
		}
	})
	for _, child := range cmd.Commands() {
		lines = append(lines, commandSurface(child)...)
	}
	return lines
}

func namedSurface() []string {
	lines := []string{fmt.Sprintf("exit passed=%d failed=%d badInput=%d broken=%d interrupted=%d", exitPassed, exitFailed, exitBadInput, exitBroken, exitInterrupted)}
	for _, name := range scenarios.Names() {
		lines = append(lines, "scenario "+name)
	}
	for _, name := range fixtures.PolicyNames() {
		lines = append(lines, "policy "+name)
	}
	return lines
}

// schemaNode is the part of a JSON Schema that says which keys and words a scenario takes.
type schemaNode struct {
	Properties, PatternProperties map[string]*schemaNode
	Items, AdditionalProperties   *schemaNode
	AnyOf, OneOf, AllOf           []*schemaNode
	Enum                          []json.RawMessage
}

func (n *schemaNode) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return nil // true and false are schemas too.
	}
	type plain schemaNode
	return json.Unmarshal(data, (*plain)(n))
}

func (n *schemaNode) lines(path string) (lines []string) {
	if n == nil {
		return nil
	}
	for _, value := range n.Enum {
		// Policies are listed once, by namedSurface.
		if word, err := strconv.Unquote(string(value)); err == nil && !slices.Contains(fixtures.PolicyNames(), word) {
			lines = append(lines, path+"="+word)
		}
	}
	for key, value := range n.Properties {
		lines = append(append(lines, path+"."+key), value.lines(path+"."+key)...)
	}
	for _, value := range n.PatternProperties {
		lines = append(lines, value.lines(path+".*")...)
	}
	for _, form := range slices.Concat(n.AnyOf, n.OneOf, n.AllOf) {
		lines = append(lines, form.lines(path)...)
	}
	return slices.Concat(lines, n.Items.lines(path+"[]"), n.AdditionalProperties.lines(path+".*"))
}

func scenarioSurface(t *testing.T) []string {
	t.Helper()
	var text bytes.Buffer
	require.NoError(t, sim.WriteSchema(&text))
	var root schemaNode
	require.NoError(t, json.Unmarshal(text.Bytes(), &root))
	return root.lines("key ")
}

// goSurface reads the compiler's export data, which the build cache already holds.
func goSurface(t *testing.T) (lines []string) {
	t.Helper()
	list := func(format string, args ...string) []string {
		listing, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-f", format}, args...)...).Output()
		require.NoError(t, err)
		return strings.Fields(string(listing))
	}
	public := slices.DeleteFunc(list(`{{if ne .Name "main"}}{{.ImportPath}}{{end}}`, modulePrefix+"..."),
		func(path string) bool { return strings.Contains(path+"/", "/internal/") })
	exports := list("{{.Export}}", append([]string{"-export"}, public...)...)
	require.Len(t, exports, len(public))
	reader := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exports[slices.Index(public, path)])
	})
	for _, path := range public {
		pkg, err := reader.Import(path)
		require.NoError(t, err)
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				for _, line := range declared(pkg.Scope().Lookup(name)) {
					lines = append(lines, strings.TrimPrefix(path, modulePrefix)+"."+name+line)
				}
			}
		}
	}
	return lines
}

// declared gives what follows an object's name: one line for itself, and one for each field and method.
func declared(object types.Object) []string {
	spell := func(typ types.Type) string { return spellType(typ, object.Pkg()) }
	switch object := object.(type) {
	case *types.Const:
		// Strings are names that users store or type. A number, such as SchemaVersion, may move.
		if object.Val().Kind() == constant.String {
			return []string{" const " + spell(object.Type()) + " " + object.Val().ExactString()}
		}
		return []string{" const " + spell(object.Type())}
	case *types.Var:
		return []string{" var " + spell(object.Type())}
	case *types.Func:
		return []string{" " + spell(object.Type())}
	}
	named, ok := object.Type().(*types.Named)
	if !ok {
		return []string{" = " + spell(types.Unalias(object.Type()))}
	}
	// An interface is one line, since a further method breaks those who implement it.
	lines := []string{" " + spell(named.Underlying())}
	if fields, ok := named.Underlying().(*types.Struct); ok {
		lines = []string{" struct"}
		for i := range fields.NumFields() {
			if field := fields.Field(i); field.Exported() {
				line := "." + field.Name() + " " + spell(field.Type())
				if field.Embedded() {
					line += " embedded"
				}
				if key, ok := reflect.StructTag(fields.Tag(i)).Lookup("json"); ok {
					line += " json:" + key
				}
				lines = append(lines, line)
			}
		}
	}
	for method := range types.NewMethodSet(types.NewPointer(named)).Methods() {
		if method.Obj().Exported() {
			lines = append(lines, "."+method.Obj().Name()+" "+spell(method.Type()))
		}
	}
	return lines
}

var parameterName = regexp.MustCompile(`([(]|, )\w+ `)

// spellType leaves out the names of parameters, which callers cannot depend on.
func spellType(typ types.Type, within *types.Package) string {
	text := types.TypeString(typ, func(pkg *types.Package) string {
		if pkg == within {
			return ""
		}
		return strings.TrimPrefix(pkg.Path(), modulePrefix)
	})
	return parameterName.ReplaceAllString(text, "$1")
}
