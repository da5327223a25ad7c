package expect

import (
	"fmt"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
)

// mixedArithmetic lets the first type check accept an int with a double. It declares
// no implementation: checkWithFreeNumbers converts the int before anything runs.
func mixedArithmetic() []cel.EnvOption {
	var options []cel.EnvOption
	for _, op := range []string{operators.Add, operators.Subtract, operators.Multiply} {
		options = append(options, cel.Function(op,
			cel.Overload(op+"int_double", []*cel.Type{cel.IntType, cel.DoubleType}, cel.DoubleType),
			cel.Overload(op+"double_int", []*cel.Type{cel.DoubleType, cel.IntType}, cel.DoubleType)))
	}
	return options
}

// checkWithFreeNumbers type-checks an expression in which ints and doubles mix freely.
// Division never truncates, or pods.pending / pods.submitted < 0.05 would nearly always pass.
func checkWithFreeNumbers(env *cel.Env, parsed *cel.Ast) (*cel.Ast, *Mistake) {
	tree := parsed.NativeRep()
	factory, nextID := ast.NewExprFactory(), ast.MaxID(tree)
	convertOperands := func(e ast.Expr, conversion string) {
		var operands []ast.Expr
		for _, operand := range e.AsCall().Args() {
			nextID++
			operands = append(operands, factory.NewCall(nextID, conversion, operand))
		}
		e.SetKindCase(factory.NewCall(e.ID(), e.AsCall().FunctionName(), operands...))
	}

	// CEL compares numbers of any type at run time; only its checker has to be got past.
	eachCall(tree, func(e ast.Expr, function string) {
		switch function {
		case operators.Equals, operators.NotEquals, operators.In:
			convertOperands(e, overloads.TypeConvertDyn)
		case operators.Divide:
			convertOperands(e, overloads.TypeConvertDouble)
		}
	})
	checked, issues := env.Check(parsed)
	if issues.Err() != nil {
		return nil, typeMistake(issues)
	}

	var mistake *Mistake
	typeOf := func(e ast.Expr) *types.Type { return checked.NativeRep().GetType(e.ID()) }
	converted := func(e ast.Expr, i int) *types.Type { return typeOf(e.AsCall().Args()[i].AsCall().Args()[0]) }
	eachCall(tree, func(e ast.Expr, function string) {
		switch function {
		case operators.Equals, operators.NotEquals:
			if m := incomparable(converted(e, 0), converted(e, 1)); m != nil {
				mistake = m
			}
		case operators.In:
			container := converted(e, 1)
			if container.Kind() != types.ListKind && container.Kind() != types.MapKind {
				mistake = &Mistake{"`in` needs a list or a map on its right", `for text, write a.contains("b")`}
			} else if m := incomparable(converted(e, 0), container.Parameters()[0]); m != nil {
				mistake = m
			}
		case operators.Add, operators.Subtract, operators.Multiply:
			if typeOf(e).Kind() == types.DoubleKind {
				convertOperands(e, overloads.TypeConvertDouble)
			}
		}
	})
	if mistake != nil {
		return nil, mistake
	}
	if checked, issues = env.Check(parsed); issues.Err() != nil {
		return nil, typeMistake(issues)
	}
	return checked, nil
}

func eachCall(tree *ast.AST, visit func(e ast.Expr, function string)) {
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() == ast.CallKind {
			visit(e, e.AsCall().FunctionName())
		}
	}))
}

func incomparable(a, b *types.Type) *Mistake {
	switch {
	case a.Kind() == types.NullTypeKind || b.Kind() == types.NullTypeKind:
		return &Mistake{"the expectation compares with null, and reading a null always fails", "ask whether a figure was measured with has(), as in has(wait.p99Seconds)"}
	case a.Kind() == types.DynKind || b.Kind() == types.DynKind || describe(a) == describe(b):
		return nil
	}
	return &Mistake{
		Cause: fmt.Sprintf("the expectation compares %s with %s", describe(a), describe(b)),
		Fix:   "compare like with like: numbers have no quotes or units, and size(LIST) counts a list",
	}
}

func describe(t *types.Type) string {
	switch t.Kind() {
	case types.IntKind, types.UintKind, types.DoubleKind:
		return "a number"
	case types.StringKind:
		return "text"
	case types.ListKind:
		return "a list"
	case types.MapKind:
		return "a map"
	case types.StructKind:
		return "a group of figures"
	}
	return "a " + t.String()
}

func typeMistake(issues *cel.Issues) *Mistake {
	message := strings.TrimSuffix(issues.Errors()[0].Message, " (in container '')")
	return &Mistake{
		Cause: "the expectation does not type-check: " + message,
		Fix:   "numbers have no quotes or units, and text goes in double quotes; docs/results.md lists the fields and their types",
	}
}
