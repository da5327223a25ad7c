package capacity

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"
	"github.com/google/cel-go/parser"

	"github.com/fleetsim/fleetsim/sim/internal/expect"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/result"
)

// goals is what the search can read from the final expectations: terms joined by && that compare one
// figure with a number. Every goal is implied by them. Other terms are only judged after each run.
type goals struct {
	waits []waitGoal
	ends  []endGoal
	caps  []outcomeCap
	// ceilings are the terms that more nodes can only harm, and floors all the others.
	ceilings []string
	floors   []*expect.Expectation
}

// waitGoal limits a percentile of the wait of one workload's pods, or of all if workload is empty.
type waitGoal struct {
	workload   string
	percentile int
	limit      time.Duration
}

// spared is how many of n pods may wait longer, by nearest rank.
func (g waitGoal) spared(n int) int { return n - (g.percentile*n+99)/100 }

// endGoal asks that so many pods be running at the end, or that none be pending.
type endGoal struct {
	workload    string
	running     int
	nonePending bool
}

// outcomeCap limits a count that never falls: the rejected, failed, evicted or deleted pods.
type outcomeCap struct {
	workload, outcome string
	most              int
}

var (
	percentiles = map[string]int{"p50Seconds": 50, "p90Seconds": 90, "p99Seconds": 99, "maxSeconds": 100}
	mirrored    = map[string]string{
		operators.Less: operators.Greater, operators.LessEquals: operators.GreaterEquals, operators.Equals: operators.Equals,
		operators.Greater: operators.Less, operators.GreaterEquals: operators.LessEquals,
	}
)

func readGoals(expectations []scenario.Expectation) (*goals, error) {
	env, err := cel.NewEnv(cel.EnableMacroCallTracking(), ext.Math())
	if err != nil {
		return nil, fmt.Errorf("setting up CEL: %w", err)
	}
	g := &goals{}
	for _, e := range expectations {
		parsed, issues := env.Parse(e.Expression)
		if issues.Err() != nil {
			return nil, fmt.Errorf("reading %s: %w", e.Expression, issues.Err())
		}
		for _, term := range conjuncts(parsed.NativeRep().Expr()) {
			text, err := parser.Unparse(term, parsed.NativeRep().SourceInfo())
			if err != nil {
				return nil, fmt.Errorf("reading %s: %w", e.Expression, err)
			}
			if g.read(term) {
				g.ceilings = append(g.ceilings, text)
				continue
			}
			floor, err := expect.Compile(text)
			if err != nil {
				// A term that is no condition by itself, such as dyn(x), is judged with its neighbours.
				if floor, err = expect.Compile(e.Expression); err != nil {
					return nil, err
				}
			}
			g.floors = append(g.floors, floor)
		}
	}
	return g, nil
}

func conjuncts(e ast.Expr) []ast.Expr {
	if e.Kind() != ast.CallKind || e.AsCall().FunctionName() != operators.LogicalAnd {
		return []ast.Expr{e}
	}
	return slices.Concat(conjuncts(e.AsCall().Args()[0]), conjuncts(e.AsCall().Args()[1]))
}

// read adds the goal that a term states, if any, and reports whether the term is a ceiling.
func (g *goals) read(term ast.Expr) (ceiling bool) {
	if term.Kind() != ast.CallKind || mirrored[term.AsCall().FunctionName()] == "" {
		return false
	}
	op, left, right := term.AsCall().FunctionName(), term.AsCall().Args()[0], term.AsCall().Args()[1]
	if _, isNumber := numberOf(left); isNumber || figureOf(left).field == "submitted" {
		op, left, right = mirrored[op], right, left
	}
	f := figureOf(left)
	atMost, atLeast := op != operators.Greater && op != operators.GreaterEquals, op != operators.Less && op != operators.LessEquals
	n, isNumber := numberOf(right)
	switch {
	case !isNumber:
		all := figure{f.workload, "pods", "submitted"}
		if f.group == "pods" && (f.field == "running" || f.field == "succeeded") && atLeast && figureOf(right) == all {
			g.ends = append(g.ends, endGoal{workload: f.workload, nonePending: true})
		}
	case f.group == "fleet" && slices.Contains([]string{"nodes", "gpus", "hourlyCost"}, f.field):
		return !atLeast
	case f.group == "gpu" && (f.field == "allocatedPercent" || f.field == "meanAllocatedPercent"):
		return !atMost
	case n < 0 || n > scenario.MaxTime.Seconds():
	case f.group == "wait" && percentiles[f.field] > 0 && atMost:
		g.waits = append(g.waits, waitGoal{f.workload, percentiles[f.field], time.Duration(math.Ceil(n * float64(time.Second)))})
	case f.group != "pods":
	case f.field == "running" && atLeast:
		g.ends = append(g.ends, endGoal{workload: f.workload, running: int(n)})
	case f.field == "pending" && atMost && (n == 0 || n <= 1 && op == operators.Less):
		g.ends = append(g.ends, endGoal{workload: f.workload, nonePending: true})
	case slices.Contains([]string{"rejected", "failed", "evicted", "deleted"}, f.field) && atMost:
		g.caps = append(g.caps, outcomeCap{f.workload, f.field, int(n)})
	}
	return false
}

// figure is group.field or workloads[workload].group.field.
type figure struct{ workload, group, field string }

func figureOf(e ast.Expr) figure {
	switch path := pathOf(e); {
	case len(path) == 2:
		return figure{"", path[0], path[1]}
	case len(path) == 4 && path[0] == "workloads" && path[1] != "":
		return figure{path[1], path[2], path[3]}
	}
	return figure{}
}

func pathOf(e ast.Expr) []string {
	var owner ast.Expr
	var key string
	switch {
	case e.Kind() == ast.IdentKind:
		return []string{e.AsIdent()}
	case e.Kind() == ast.SelectKind && !e.AsSelect().IsTestOnly():
		owner, key = e.AsSelect().Operand(), e.AsSelect().FieldName()
	case e.Kind() == ast.CallKind && e.AsCall().FunctionName() == operators.Index:
		literal, _ := e.AsCall().Args()[1].AsLiteral().(types.String)
		owner, key = e.AsCall().Args()[0], string(literal)
	default:
		return nil
	}
	if path := pathOf(owner); path != nil {
		return append(path, key)
	}
	return nil
}

// numberOf also reads a product, since people write five minutes as 5 * 60.
func numberOf(e ast.Expr) (float64, bool) {
	if e.Kind() == ast.CallKind && e.AsCall().FunctionName() == operators.Multiply {
		a, okA := numberOf(e.AsCall().Args()[0])
		b, okB := numberOf(e.AsCall().Args()[1])
		return a * b, okA && okB
	}
	switch n := e.AsLiteral().(type) {
	case types.Int:
		return float64(n), true
	case types.Double:
		return float64(n), true
	}
	return 0, false
}

// judge tells a fleet that is too large, which failed nothing but ceilings, from one that is too small.
func (g *goals) judge(r *result.Result) verdict {
	used := r.GPU.MeanAllocatedPercent
	switch {
	case r.Passed:
		return passed
	case len(g.ceilings) == 0 || r.Audit.Enforced && r.Audit.Violations > 0:
	case r.Pods.Pending > 0 && (used == nil || *used == 0):
		// Its GPUs are idle because nothing fits, not because there are too many.
	case slices.ContainsFunc(r.Expectations, func(e result.Expectation) bool { return e.When != "" && !e.Passed }):
	case !slices.ContainsFunc(g.floors, func(e *expect.Expectation) bool { return !e.Judge(r).Passed }):
		return tooLarge
	}
	return tooSmall
}

// waitTarget is the first limit on the wait of all pods, or nil.
func (g *goals) waitTarget() *result.WaitTarget {
	for _, w := range g.waits {
		if w.workload == "" {
			return &result.WaitTarget{Percentile: w.percentile, Seconds: w.limit.Seconds()}
		}
	}
	return nil
}
