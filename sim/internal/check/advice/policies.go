package advice

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/parser"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	smd "sigs.k8s.io/structured-merge-diff/v6/schema"

	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/verdict"
)

// AtomicFix is the fix for an ApplyConfiguration that names something atomic.
const AtomicFix = `use patchType: JSONPatch for that field, as in [JSONPatch{op: "add", path: "/spec/tolerations/-", value: ...}]; see fleetsim policies gpu-toleration`

// visitCEL calls visit for each node of an expression. One that does not parse is the server's to report.
func visitCEL(expression string, visit func(ast.Expr)) {
	p, err := parser.NewParser(parser.EnableOptionalSyntax(true))
	if err != nil {
		return
	}
	if parsed, problems := p.Parse(common.NewTextSource(expression)); len(problems.GetErrors()) == 0 {
		ast.PreOrderVisit(parsed.Expr(), ast.NewExprVisitor(visit))
	}
}

func (r *reader) matchConditions(conditions []admissionv1.MatchCondition) {
	for i, condition := range conditions {
		reads := false
		visitCEL(condition.Expression, func(e ast.Expr) { reads = reads || e.AsIdent() == "namespaceObject" })
		if reads {
			r.add(fmt.Sprintf("spec.matchConditions[%d].expression", i), verdict.Warning, verdict.RulePolicyType,
				"namespaceObject is always null in a match condition", "pick namespaces with a namespaceSelector, or read namespaceObject in a variable")
		}
	}
}

// applyConfigurations finds, without an object to try it on, what the server only reports to the requests that match.
func (r *reader) applyConfigurations(spec *admissionv1.MutatingAdmissionPolicySpec) {
	effect := "every object that it is applied to is denied"
	if spec.FailurePolicy != nil && *spec.FailurePolicy == admissionv1.Ignore {
		effect = "it fails each time, which failurePolicy: Ignore hides"
	}
	for i, mutation := range spec.Mutations {
		if mutation.ApplyConfiguration == nil {
			continue
		}
		field := fmt.Sprintf("spec.mutations[%d].applyConfiguration.expression", i)
		paths := fieldsSet(mutation.ApplyConfiguration.Expression)
		kinds := matchedKinds(spec.MatchConstraints)
		var atomic []string
		// A policy for several kinds may choose its fields by kind, so a field is unknown only if they all lack it.
		lacking := map[string]int{}
		for _, kind := range kinds {
			for _, path := range paths {
				switch isAtomic, siblings := lookUp(kind, path); {
				case isAtomic:
					atomic = append(atomic, path)
				case siblings != nil:
					if lacking[path]++; lacking[path] == len(kinds) {
						r.add(field, verdict.Error, verdict.RulePolicyType, fmt.Sprintf("the server accepts this policy, but a %s has no field %s, so %s", kind.Kind, path, effect),
							source.Suggest(path[strings.LastIndex(path, ".")+1:], siblings))
					}
				}
			}
		}
		if slices.Sort(atomic); len(atomic) > 0 {
			r.add(field, verdict.Error, verdict.RulePolicyAtomic, fmt.Sprintf("the server accepts this policy, but an ApplyConfiguration may not set the atomic %s, so %s",
				strings.Join(slices.Compact(atomic), ", "), effect), AtomicFix)
		}
	}
}

// fieldsSet lists the paths that an expression's Object literals set. Their type names are paths themselves.
func fieldsSet(expression string) []string {
	paths := map[string]bool{}
	visitCEL(expression, func(e ast.Expr) {
		if e.Kind() != ast.StructKind {
			return
		}
		if parent, ok := strings.CutPrefix(e.AsStruct().TypeName()+".", "Object."); ok {
			for _, entry := range e.AsStruct().Fields() {
				// CEL escapes a field whose name it reserves, as in __namespace__.
				paths[strings.ReplaceAll(parent+entry.AsStructField().Name(), "__", "")] = true
			}
		}
	})
	return slices.Sorted(maps.Keys(paths))
}

var builtInKinds = sync.OnceValue(func() map[schema.GroupResource]schema.GroupVersionKind {
	kinds := map[schema.GroupResource]schema.GroupVersionKind{}
	for kind := range scheme.Scheme.AllKnownTypes() {
		resource, _ := meta.UnsafeGuessKindToResource(kind)
		if isStable(kind.Version) && kind.Version > kinds[resource.GroupResource()].Version {
			kinds[resource.GroupResource()] = kind
		}
	}
	return kinds
})

func isStable(version string) bool { return len(version) == 2 }

// matchedKinds returns none if the rules name anything but built-in kinds.
func matchedKinds(match *admissionv1.MatchResources) (kinds []schema.GroupVersionKind) {
	if match == nil {
		return nil
	}
	for _, rule := range match.ResourceRules {
		for _, resource := range rule.Resources {
			before := len(kinds)
			for name, kind := range builtInKinds() {
				if name.Resource == resource && (slices.Contains(rule.APIGroups, name.Group) || slices.Contains(rule.APIGroups, "*")) {
					kinds = append(kinds, kind)
				}
			}
			if len(kinds) == before {
				return nil
			}
		}
	}
	return kinds
}

var converter = sync.OnceValue(func() managedfields.TypeConverter { return applyconfigurations.NewTypeConverter(scheme.Scheme) })

// lookUp follows a path in upstream's merge schema. If only its last field is missing, siblings are those that exist.
func lookUp(kind schema.GroupVersionKind, path string) (atomic bool, siblings []string) {
	empty := &unstructured.Unstructured{}
	empty.SetGroupVersionKind(kind)
	typed, err := converter().ObjectToTyped(empty)
	if err != nil {
		return false, nil
	}
	atom, _ := typed.Schema().Resolve(typed.TypeRef())
	names := strings.Split(path, ".")
	for i, name := range names {
		if atom.List != nil && atom.Map == nil {
			atom, _ = typed.Schema().Resolve(atom.List.ElementType)
		}
		if atom.Map == nil || len(atom.Fields) == 0 {
			return false, nil
		}
		field, ok := atom.FindField(name)
		if !ok {
			for _, sibling := range atom.Fields {
				if i == len(names)-1 {
					siblings = append(siblings, sibling.Name)
				}
			}
			return false, siblings
		}
		// What lies inside something atomic is reported there.
		if atom, _ = typed.Schema().Resolve(field.Type); isAtomic(atom) {
			return i == len(names)-1, nil
		}
	}
	return false, nil
}

func isAtomic(atom smd.Atom) bool {
	return atom.Scalar == nil && (atom.List != nil && atom.List.ElementRelationship == smd.Atomic || atom.Map != nil && atom.Map.ElementRelationship == smd.Atomic)
}
