package selector

import (
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	resourceapi "k8s.io/api/resource/v1"
	dracel "k8s.io/dynamic-resource-allocation/cel"
)

// read is one attribute or capacity that an expression names.
type read struct {
	capacity        bool
	domain          string
	qualified, bare resourceapi.QualifiedName
}

// readsOf follows each mention of `device` outward through constant keys. The expression is opaque
// if any mention stops short of one value, as when it iterates over a map or computes a key.
func readsOf(compiled dracel.CompilationResult) (reads []read, opaque bool) {
	parsed, issues := compiled.Environment.Parse(compiled.Expression)
	if issues.Err() != nil {
		return nil, true
	}
	for _, mention := range mentions(ast.NavigateAST(parsed.NativeRep()), "device") {
		paths, ok := pathsFrom(mention, nil)
		if !ok {
			return nil, true
		}
		for _, path := range paths {
			if len(path) == 1 {
				continue // the driver and allowMultipleAllocations are in every key
			}
			r := read{
				capacity:  path[0] == "capacity",
				domain:    path[1],
				qualified: resourceapi.QualifiedName(path[1] + "/" + path[2]),
				bare:      resourceapi.QualifiedName(path[2]),
			}
			if !slices.Contains(reads, r) {
				reads = append(reads, r)
			}
		}
	}
	return reads, false
}

// mentions ignores shadowing, which can only add reads.
func mentions(within ast.NavigableExpr, name string) []ast.NavigableExpr {
	return ast.MatchDescendants(within, func(e ast.NavigableExpr) bool {
		return e.Kind() == ast.IdentKind && strings.TrimPrefix(e.AsIdent(), ".") == name
	})
}

// pathsFrom returns the values that are read through e, which stands for the given path under `device`.
func pathsFrom(e ast.NavigableExpr, path []string) (paths [][]string, ok bool) {
	if len(path) == 3 || len(path) == 1 && (path[0] == "driver" || path[0] == "allowMultipleAllocations") {
		return [][]string{path}, true
	}
	parent, found := e.Parent()
	if !found {
		return nil, false
	}
	if key, testOnly, found := keyApplied(parent, e); found {
		if testOnly && len(path) != 2 {
			return nil, false
		}
		return pathsFrom(parent, append(slices.Clip(path), key))
	}
	name, body, found := binding(parent, e)
	if !found {
		return nil, false
	}
	for _, mention := range mentions(body, name) {
		more, ok := pathsFrom(mention, path)
		if !ok {
			return nil, false
		}
		paths = append(paths, more...)
	}
	return paths, true
}

// keyApplied returns the constant key that parent looks up in e, and whether it only asks if the key is there.
func keyApplied(parent, e ast.NavigableExpr) (key string, testOnly, found bool) {
	if parent.Kind() == ast.SelectKind {
		return parent.AsSelect().FieldName(), parent.AsSelect().IsTestOnly(), true
	}
	if parent.Kind() != ast.CallKind || len(parent.AsCall().Args()) != 2 {
		return "", false, false
	}
	container, literal := parent.AsCall().Args()[0], parent.AsCall().Args()[1]
	switch parent.AsCall().FunctionName() {
	case operators.Index, operators.OptIndex, operators.OptSelect:
	case operators.In:
		container, literal, testOnly = literal, container, true
	default:
		return "", false, false
	}
	if container.ID() != e.ID() || literal.Kind() != ast.LiteralKind {
		return "", false, false
	}
	text, found := literal.AsLiteral().(types.String)
	return string(text), testOnly, found
}

// binding recognises cel.bind(name, e, body), which the parser expands to a loop over nothing.
func binding(parent, e ast.NavigableExpr) (name string, body ast.NavigableExpr, found bool) {
	if parent.Kind() != ast.ComprehensionKind {
		return "", nil, false
	}
	loop := parent.AsComprehension()
	if loop.AccuInit().ID() != e.ID() || loop.IterRange().Kind() != ast.ListKind || loop.IterRange().AsList().Size() != 0 {
		return "", nil, false
	}
	for _, child := range parent.Children() {
		if child.ID() == loop.Result().ID() {
			return loop.AccuVar(), child, true
		}
	}
	return "", nil, false
}
