package expect

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"

	"github.com/fleetsim/fleetsim/sim/internal/figures"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// place is a path into a Result and the Go type found there. A nil type means not part of one.
type place struct {
	path string
	typ  reflect.Type
}

// fieldFinder follows an expression's paths through the Result's types. CEL's checker
// would refuse the same names, but cannot say which were meant.
type fieldFinder struct{ mistake *Mistake }

func unknownField(tree *ast.AST) *Mistake {
	scope := map[string]place{}
	for _, f := range variables() {
		scope[f.Name] = place{f.Name, f.Type}
	}
	var finder fieldFinder
	finder.follow(tree.Expr(), scope)
	return finder.mistake
}

func (f *fieldFinder) follow(e ast.Expr, scope map[string]place) place {
	switch e.Kind() {
	case ast.IdentKind:
		return scope[e.AsIdent()]
	case ast.SelectKind:
		operand := e.AsSelect().Operand()
		if _, known := scope[operand.AsIdent()]; operand.Kind() == ast.IdentKind && !known {
			f.unknownVariable(operand.AsIdent(), scope)
		}
		return f.member(f.follow(operand, scope), e.AsSelect().FieldName())
	case ast.CallKind:
		return f.call(e, scope)
	case ast.ListKind:
		for _, item := range e.AsList().Elements() {
			f.follow(item, scope)
		}
	case ast.ComprehensionKind:
		loop := e.AsComprehension()
		inner := maps.Clone(scope)
		inner[loop.AccuVar()], inner[loop.IterVar()] = place{}, place{path: loop.IterVar()}
		if over := f.follow(loop.IterRange(), scope); over.typ != nil && over.typ.Kind() == reflect.Slice {
			inner[loop.IterVar()] = place{loop.IterVar(), over.typ.Elem()}
		}
		f.follow(loop.LoopStep(), inner)
	}
	return place{}
}

// typeNames are the identifiers that CEL itself declares.
var typeNames = []string{"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"}

func (f *fieldFinder) call(e ast.Expr, scope map[string]place) place {
	call := e.AsCall()
	if call.IsMemberFunction() {
		f.follow(call.Target(), scope)
	}
	var operands []place
	for _, arg := range call.Args() {
		if _, known := scope[arg.AsIdent()]; arg.Kind() == ast.IdentKind && !known && !slices.Contains(typeNames, arg.AsIdent()) {
			f.unknownVariable(arg.AsIdent(), scope)
		}
		operands = append(operands, f.follow(arg, scope))
		// workloads.my-app.pods parses as workloads.my minus app.pods.
		if first := operands[0]; call.FunctionName() == operators.Subtract && first.typ != nil && first.typ.Kind() == reflect.Struct {
			f.report(first.path+" is followed by a minus sign", `put a name with a hyphen in brackets, as in workloads["my-app"].pods.running`)
		}
	}
	if call.FunctionName() != operators.Index || operands[0].typ == nil {
		return place{}
	}
	if kind := operands[0].typ.Kind(); kind != reflect.Map && kind != reflect.Slice {
		return place{}
	}
	if key, ok := memberOf(e); ok {
		return place{join(operands[0].path, key), operands[0].typ.Elem()}
	}
	return place{operands[0].path + "[...]", operands[0].typ.Elem()}
}

func (f *fieldFinder) member(of place, name string) place {
	if of.typ == nil {
		return place{}
	}
	switch of.typ.Kind() {
	case reflect.Map:
		return place{join(of.path, name), of.typ.Elem()}
	case reflect.Slice:
		f.report(fmt.Sprintf("%s is a list, and has no field %q", of.path, name),
			fmt.Sprintf("use size(%[1]s), %[1]s.exists(x, CONDITION) or %[1]s.all(x, CONDITION)", of.path))
	case reflect.Struct:
		var names []string
		for _, field := range figures.Fields(of.typ) {
			if field.Name == name {
				return place{join(of.path, name), field.Type}
			}
			names = append(names, field.Name)
		}
		f.report("results have no field "+join(of.path, name), suggest(name, names, func(n string) string { return join(of.path, n) }))
	default:
		f.report(fmt.Sprintf("%s is a single value, and has no field %q", of.path, name), "remove ."+name)
	}
	return place{}
}

func (f *fieldFinder) unknownVariable(name string, scope map[string]place) {
	var names []string
	for known, p := range scope {
		if p.path != "" {
			names = append(names, known)
		}
	}
	slices.Sort(names)
	f.report("results have no field "+name, suggest(name, names, func(n string) string { return n }))
}

func (f *fieldFinder) report(cause, fix string) {
	if f.mistake == nil {
		f.mistake = &Mistake{cause, fix}
	}
}

var identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// join spells a path as an expectation would.
func join(path, name string) string {
	switch {
	case path == "":
		return name
	case identifier.MatchString(name):
		return path + "." + name
	}
	return path + "[" + strconv.Quote(name) + "]"
}

// suggest names the choice that was probably meant, or else lists them.
func suggest(given string, choices []string, spell func(string) string) string {
	if len(choices) == 0 {
		return "there are none to choose from"
	}
	for _, choice := range choices {
		if len(given) >= 3 && strings.HasPrefix(strings.ToLower(choice), strings.ToLower(given)) {
			return "did you mean " + spell(choice) + "?"
		}
	}
	if choice := source.Closest(given, choices); choice != "" {
		return "did you mean " + spell(choice) + "?"
	}
	const listed = 30
	if len(choices) > listed {
		return fmt.Sprintf("use one of %s and %d more", strings.Join(choices[:listed], ", "), len(choices)-listed)
	}
	return "use one of " + strings.Join(choices, ", ")
}
