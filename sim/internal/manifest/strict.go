package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// Decode reads v into a Kubernetes type as strictly as the API server would, and returns nil if v is absent
// or has mistakes. owner names it in messages, as in "pod template".
func Decode[T any](v *source.Value, owner string, problems *source.Problems) *T {
	if v == nil {
		return nil
	}
	before := len(*problems)
	if (&checker{owner: owner, problems: problems}).check(v, reflect.TypeFor[T](), ""); len(*problems) > before {
		return nil
	}
	decoded := new(T)
	if err := json.Unmarshal(v.JSON(), decoded); err != nil {
		problems.Add(v.Position, fmt.Sprintf("cannot read this %s: %v", owner, err), "compare it with the Kubernetes API reference")
		return nil
	}
	return decoded
}

// checker walks a value beside its Go type. The server's own strict decoding stops at the first wrong
// type, and knows no lines.
type checker struct {
	owner    string
	problems *source.Problems
	// typesOnly lets unknown and missing fields pass.
	typesOnly bool
}

// WrongTypes lists the fields of v that cannot be decoded into the Go type.
func WrongTypes(v *source.Value, owner string, goType reflect.Type) (problems source.Problems) {
	(&checker{owner: owner, problems: &problems, typesOnly: true}).check(v, goType, "")
	return problems
}

func (c *checker) check(v *source.Value, goType reflect.Type, path string) {
	for goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	switch kind := goType.Kind(); {
	case v.Kind == source.Null:
	case goType == reflect.TypeFor[resource.Quantity]():
		c.checkQuantity(v, path)
	case reflect.PointerTo(goType).Implements(reflect.TypeFor[json.Unmarshaler]()):
		c.checkLeaf(v, goType, path, "a valid "+goType.Name(), "compare it with the Kubernetes API reference")
	case goType == reflect.TypeFor[[]byte]():
		c.checkLeaf(v, goType, path, "base64", "encode it, or use a field for plain text such as stringData")
	case kind == reflect.Struct:
		c.checkStruct(v, goType, path)
	case kind == reflect.Map && v.Kind == source.Map:
		for _, item := range v.Items {
			c.check(item, goType.Elem(), path+"["+item.Key+"]")
		}
	case kind == reflect.Map:
		c.mismatch(v, path, "a mapping", "write it as {name: value}")
	case kind == reflect.Slice && v.Kind == source.List:
		for i, item := range v.Items {
			c.check(item, goType.Elem(), fmt.Sprintf("%s[%d]", path, i))
		}
	case kind == reflect.Slice:
		c.mismatch(v, path, "a list", "put each item on its own line after a dash, or write [a, b]")
	case kind == reflect.String:
		if v.Kind != source.String {
			c.mismatch(v, path, "text", "put it in quotes")
		}
	case kind == reflect.Bool:
		c.checkLeaf(v, goType, path, "true or false", "write true or false, without quotes")
	default:
		c.checkLeaf(v, goType, path, "a number that fits "+kind.String(), "write digits alone, without quotes or commas")
	}
}

func (c *checker) mismatch(v *source.Value, path, want, fix string) {
	subject := "the " + c.owner
	if path != "" {
		subject = path + " of " + subject
	}
	c.problems.Add(v.Position, fmt.Sprintf("%s must be %s, but it is %s", subject, want, v.Describe()), fix)
}

func (c *checker) checkLeaf(v *source.Value, goType reflect.Type, path, want, fix string) {
	if json.Unmarshal(v.JSON(), reflect.New(goType).Interface()) != nil {
		c.mismatch(v, path, want, fix)
	}
}

func (c *checker) checkQuantity(v *source.Value, path string) {
	if v.Kind != source.String && v.Kind != source.Number {
		c.mismatch(v, path, "a quantity", "write a quantity such as 4, 500m or 16Gi")
		return
	}
	text := strings.TrimSpace(v.Text)
	if v.Kind == source.Number {
		text = string(v.JSON())
	}
	_, err := source.ParseQuantity(text)
	c.problems.Merge(v.Position, err)
}

func (c *checker) checkStruct(v *source.Value, goType reflect.Type, path string) {
	fields := fieldsOf(goType)
	if v.Kind != source.Map {
		c.mismatch(v, path, "a mapping", "write it as {field: value}, and check its indentation")
		return
	}
	for _, item := range v.Items {
		itemPath := strings.TrimPrefix(path+"."+item.Key, ".")
		if fieldType, ok := fields[item.Key]; ok {
			c.check(item, fieldType, itemPath)
		} else if !c.typesOnly {
			fix := cmp.Or(inventedFields[goType.Name()+"."+item.Key], fixForField(item.Key, fields))
			c.problems.Add(item.Position, fmt.Sprintf("unknown field %s in the %s", source.Quote(itemPath), c.owner), fix)
		}
	}
	if c.typesOnly {
		return
	}
	if required, ok := requiredFields[goType.Name()]; ok && v.Get(required.field) == nil {
		c.problems.Add(v.Position, fmt.Sprintf("%s.%s of the %s is required", path, required.field, c.owner), required.fix)
	}
	if expression := v.Get("expression"); expression != nil && strings.Contains(goType.PkgPath(), "admissionregistration") {
		checkInventedCEL(expression, c.problems)
	}
}

// fixForField looks for a misspelling, and then for a field written one level too high.
func fixForField(key string, fields map[string]reflect.Type) string {
	names := slices.Sorted(maps.Keys(fields))
	if source.Closest(key, names) != "" {
		return source.Suggest(key, names)
	}
	for _, name := range names {
		inner := fields[name]
		for inner.Kind() == reflect.Pointer || inner.Kind() == reflect.Slice {
			inner = inner.Elem()
		}
		if name != "status" && inner.Kind() == reflect.Struct && fieldsOf(inner)[key] != nil {
			return fmt.Sprintf("move it under %s, or remove it", name)
		}
	}
	return "remove it, or " + source.Suggest(key, names)
}

var fieldCache sync.Map // of reflect.Type to the result of fieldsOf

// fieldsOf maps a struct's JSON names to their types.
func fieldsOf(goType reflect.Type) map[string]reflect.Type {
	if cached, ok := fieldCache.Load(goType); ok {
		return cached.(map[string]reflect.Type)
	}
	fields := map[string]reflect.Type{}
	for field := range goType.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" && field.Anonymous && field.Type.Kind() == reflect.Struct:
			maps.Copy(fields, fieldsOf(field.Type))
		case name != "-" && field.IsExported():
			fields[cmp.Or(name, field.Name)] = field.Type
		}
	}
	fieldCache.Store(goType, fields)
	return fields
}
