// Package expect type-checks a scenario's CEL expectations, and judges them on a Result.
package expect

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"
	"github.com/google/cel-go/interpreter"

	"github.com/fleetsim/fleetsim/sim/result"
)

const (
	// maxCost allows a few passes over a hundred thousand items, and ends anything worse within seconds.
	maxCost   = 2_000_000
	maxLength = 10_000
)

// Mistake is what is wrong with an expression.
type Mistake struct {
	Cause, Fix string
}

func (m *Mistake) Error() string { return m.Cause + "; " + m.Fix }

// Expectation is an expression that has passed its type check.
type Expectation struct {
	text    string
	checked *cel.Ast
	program cel.Program
}

var environment = sync.OnceValues(func() (*cel.Env, error) {
	provider, err := newSchema()
	if err != nil {
		return nil, err
	}
	options := []cel.EnvOption{
		cel.CustomTypeProvider(provider),
		cel.CrossTypeNumericComparisons(true),
		cel.ParserExpressionSizeLimit(maxLength),
		ext.Strings(), ext.Math(),
	}
	for _, f := range variables() {
		options = append(options, cel.Variable(f.Name, provider.declare(f.Type)))
	}
	return cel.NewEnv(append(options, mixedArithmetic()...)...)
})

// Compile checks an expression against the fields of a Result. A fault of the expression is a *Mistake.
func Compile(text string) (*Expectation, error) {
	env, err := environment()
	if err != nil {
		return nil, fmt.Errorf("setting up CEL: %w", err)
	}
	parsed, issues := env.Parse(text)
	if issues.Err() != nil {
		return nil, &Mistake{
			Cause: "the expectation is not valid CEL: " + issues.Errors()[0].Message,
			Fix:   `write a condition such as pods.pending == 0 && wait.p99Seconds < 300; text goes in double quotes`,
		}
	}
	if m := unknownField(parsed.NativeRep()); m != nil {
		return nil, m
	}
	checked, m := checkWithFreeNumbers(env, parsed)
	if m != nil {
		return nil, m
	}
	if !checked.OutputType().IsExactType(cel.BoolType) {
		return nil, &Mistake{
			Cause: fmt.Sprintf("the expectation gives %s, not true or false", describe(checked.OutputType())),
			Fix:   "compare it with something, as in pods.pending == 0",
		}
	}
	program, err := env.Program(checked, cel.CostLimit(maxCost), cel.OptimizeRegex(interpreter.MatchesRegexOptimization))
	if err != nil {
		return nil, &Mistake{Cause: "the expectation cannot be evaluated: " + err.Error(), Fix: "correct that part of it"}
	}
	return &Expectation{text: text, checked: checked, program: program}, nil
}

// checkWorkloads refuses a workload name that the run cannot have. Names with a
// slash belong to manifests and controllers, and are only known once it runs.
func (e *Expectation) checkWorkloads(declared []string) error {
	for _, node := range ast.MatchDescendants(ast.NavigateAST(e.checked.NativeRep()), isIdent("workloads")) {
		parent, ok := node.Parent()
		if !ok {
			continue
		}
		name, named := memberOf(parent)
		if named && !strings.Contains(name, "/") && !slices.Contains(declared, name) {
			fix := suggest(name, declared, func(n string) string { return join("workloads", n) })
			return &Mistake{Cause: fmt.Sprintf("the scenario has no workload named %q", name), Fix: fix}
		}
	}
	return nil
}

func isIdent(name string) ast.ExprMatcher {
	return func(e ast.NavigableExpr) bool { return e.Kind() == ast.IdentKind && e.AsIdent() == name }
}

// memberOf gives the key of x.key or x["key"].
func memberOf(e ast.Expr) (string, bool) {
	switch {
	case e.Kind() == ast.SelectKind && !e.AsSelect().IsTestOnly():
		return e.AsSelect().FieldName(), true
	case e.Kind() == ast.CallKind && e.AsCall().FunctionName() == operators.Index:
		key, ok := e.AsCall().Args()[1].AsLiteral().(types.String)
		return string(key), ok
	}
	return "", false
}

// Judge evaluates the expectation. It fails if it read a null, whatever else it found.
func (e *Expectation) Judge(r *result.Result) result.Expectation {
	seen := newReading()
	value, _, err := e.program.Eval(activation{object{reflect.ValueOf(*r), "", "", seen}})
	verdict := result.Expectation{Expression: e.text}
	_, tooCostly := errors.AsType[interpreter.EvalCancelledError](err)
	switch {
	case seen.null != "":
		verdict.Observed = seen.null + " is null: " + whyNull(seen.null, r)
	case tooCostly:
		verdict.Observed = fmt.Sprintf("not judged: it takes more than %d CEL steps; simplify it", maxCost)
	case err != nil && seen.absent != "":
		verdict.Observed = "not judged: " + seen.absent
	case err != nil:
		verdict.Observed = "not judged: " + err.Error()
	default:
		verdict.Passed, verdict.Observed = value == types.True, seen.String()
	}
	return verdict
}
