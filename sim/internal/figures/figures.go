// Package figures addresses the fields of a Result by their JSON names, as in admission.p99Ms.
package figures

import (
	"reflect"
	"strings"
	"sync"

	"github.com/fleetsim/fleetsim/sim/result"
)

// Field is a field of a struct, as JSON shows it.
type Field struct {
	Name  string
	Type  reflect.Type
	Index []int
}

var fieldsByType sync.Map

// Fields lists a struct's fields in order, those of embedded structs included.
func Fields(t reflect.Type) []Field {
	if known, ok := fieldsByType.Load(t); ok {
		return known.([]Field)
	}
	var fields []Field
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			fields = append(fields, Field{name, f.Type, f.Index})
		}
	}
	fieldsByType.Store(t, fields)
	return fields
}

// Of returns every figure that a run measured, by path. Settings and the items of lists are not figures.
func Of(r *result.Result) map[string]float64 {
	found := map[string]float64{}
	root := reflect.ValueOf(*r)
	for _, f := range Fields(root.Type()) {
		switch f.Name {
		case "schemaVersion", "seed", "environment", "repeats", "charts":
		default:
			collect(found, f.Name, root.FieldByIndex(f.Index))
		}
	}
	return found
}

func collect(found map[string]float64, path string, v reflect.Value) {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Int, reflect.Int64:
		found[path] = float64(v.Int())
	case reflect.Float64:
		found[path] = v.Float()
	case reflect.Struct:
		for _, f := range Fields(v.Type()) {
			collect(found, path+"."+f.Name, v.FieldByIndex(f.Index))
		}
	case reflect.Map:
		for key, item := range v.Seq2() {
			collect(found, path+"."+key.String(), item)
		}
	}
}
