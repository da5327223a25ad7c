package expect

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"

	"github.com/fleetsim/fleetsim/sim/internal/figures"
)

// maxObserved is how many values an expectation shows before it only counts the rest.
const maxObserved = 8

// reading notes the values that one evaluation reads.
type reading struct {
	paths  []string
	values map[string]string
	// opened marks the lists and maps whose items were read, which says more than their size.
	opened map[string]bool
	// built keeps each list and map, since CEL's cost does not count building one in a loop.
	built map[string]ref.Val
	// null is the first null that was read, and absent explains the last key that a map lacked.
	null, absent string
}

func newReading() *reading {
	return &reading{values: map[string]string{}, opened: map[string]bool{}, built: map[string]ref.Val{}}
}

func (r *reading) note(path, text string) {
	if _, ok := r.values[path]; !ok {
		r.paths, r.values[path] = append(r.paths, path), text
	}
}

func (r *reading) String() string {
	var shown []string
	for _, path := range r.paths {
		if !r.opened[path] {
			shown = append(shown, r.values[path])
		}
	}
	if len(shown) > maxObserved {
		shown = append(shown[:maxObserved], fmt.Sprintf("and %d more", len(shown)-maxObserved))
	}
	return strings.Join(shown, ", ")
}

// value turns part of a Result into a CEL value. within is the list or map that holds it, if any.
func (r *reading) value(v reflect.Value, path, within string) ref.Val {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Invalid:
		if r.null == "" {
			r.null = path
		}
		return types.NewErr("%s is null", path)
	case reflect.Struct:
		return object{v, path, within, r}
	case reflect.Slice, reflect.Map:
		if r.built[path] == nil {
			r.note(path, fmt.Sprintf("size(%s) = %d", path, v.Len()))
			r.built[path] = r.collection(v, path)
		}
		return r.built[path]
	}
	text := fmt.Sprint(v.Interface())
	switch v.Kind() {
	case reflect.String:
		text = strconv.Quote(text)
	case reflect.Float64:
		text = strconv.FormatFloat(v.Float(), 'f', -1, 64)
	}
	r.note(path, path+" = "+text)
	r.opened[within] = true
	return types.DefaultTypeAdapter.NativeToValue(v.Interface())
}

func (r *reading) collection(v reflect.Value, path string) ref.Val {
	if v.Kind() == reflect.Slice {
		items := make([]ref.Val, v.Len())
		for i := range items {
			items[i] = r.value(v.Index(i), fmt.Sprintf("%s[%d]", path, i), path)
		}
		return types.NewRefValList(types.DefaultTypeAdapter, items)
	}
	items := map[string]reflect.Value{}
	for key, item := range v.Seq2() {
		items[key.String()] = item
	}
	plain := types.NewDynamicMap(types.DefaultTypeAdapter, v.Interface())
	return table{plain, items, slices.Sorted(maps.Keys(items)), path, r}
}

// table is a map of a Result, which iterates in order of key.
type table struct {
	traits.Mapper
	items map[string]reflect.Value
	keys  []string
	path  string
	seen  *reading
}

func (t table) Iterator() traits.Iterator {
	return types.NewStringList(types.DefaultTypeAdapter, t.keys).Iterator()
}

func (t table) Contains(key ref.Val) ref.Val {
	_, found := t.items[fmt.Sprint(key.Value())]
	return types.Bool(found)
}

func (t table) Find(key ref.Val) (ref.Val, bool) {
	name := fmt.Sprint(key.Value())
	item, found := t.items[name]
	if !found {
		t.seen.absent = fmt.Sprintf("%s has no %q; %s", t.path, name, suggest(name, t.keys, func(n string) string { return join(t.path, n) }))
		return nil, false
	}
	return t.seen.value(item, join(t.path, name), t.path), true
}

// object is a struct of a Result.
type object struct {
	v            reflect.Value
	path, within string
	seen         *reading
}

func (o object) field(name string) reflect.Value {
	for _, f := range figures.Fields(o.v.Type()) {
		if f.Name == name {
			return o.v.FieldByIndex(f.Index)
		}
	}
	return reflect.Value{}
}

func (o object) Get(key ref.Val) ref.Val {
	name := fmt.Sprint(key.Value())
	v := o.field(name)
	if !v.IsValid() {
		return types.NewErr("results have no field %s", join(o.path, name))
	}
	return o.seen.value(v, join(o.path, name), o.within)
}

// IsSet answers has(), which asks whether a figure was measured without reading it.
func (o object) IsSet(key ref.Val) ref.Val {
	name := fmt.Sprint(key.Value())
	measured := reflect.Indirect(o.field(name)).IsValid()
	test := "has(" + join(o.path, name) + ")"
	o.seen.note(test, fmt.Sprintf("%s = %t", test, measured))
	return types.Bool(measured)
}

func (o object) Type() ref.Type { return types.NewObjectType(o.v.Type().String()) }
func (o object) Value() any     { return o.v.Interface() }

func (o object) Equal(other ref.Val) ref.Val {
	return types.Bool(reflect.DeepEqual(o.Value(), other.Value()))
}

func (o object) ConvertToType(t ref.Type) ref.Val {
	return types.NewErr("%s is not a %s", o.path, t.TypeName())
}

func (o object) ConvertToNative(t reflect.Type) (any, error) {
	return nil, fmt.Errorf("%s is not a %s", o.path, t)
}

// activation offers the fields of the Result as CEL's variables.
type activation struct{ root object }

func (a activation) Parent() interpreter.Activation { return nil }

func (a activation) ResolveName(name string) (any, bool) {
	if !a.root.field(name).IsValid() {
		return nil, false
	}
	return a.root.Get(types.String(name)), true
}
