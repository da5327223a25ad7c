package expect

import (
	"reflect"
	"slices"

	"github.com/google/cel-go/common/types"

	"github.com/fleetsim/fleetsim/sim/internal/figures"
	"github.com/fleetsim/fleetsim/sim/result"
)

// variables are the fields of a Result, less those that are filled in after judging.
func variables() []figures.Field {
	return slices.DeleteFunc(slices.Clone(figures.Fields(reflect.TypeFor[result.Result]())), func(f figures.Field) bool {
		return slices.Contains([]string{"passed", "expectations", "repeats", "charts"}, f.Name)
	})
}

// schema tells CEL's checker about the structs of a Result.
type schema struct {
	types.Provider
	structs map[string]map[string]*types.Type
}

func newSchema() (*schema, error) {
	builtIn, err := types.NewRegistry()
	return &schema{builtIn, map[string]map[string]*types.Type{}}, err
}

// declare returns the CEL type of a Go type, registering the structs within it.
func (s *schema) declare(t reflect.Type) *types.Type {
	switch t.Kind() {
	case reflect.Pointer:
		return s.declare(t.Elem())
	case reflect.Bool:
		return types.BoolType
	case reflect.Int, reflect.Int64:
		return types.IntType
	case reflect.Float64:
		return types.DoubleType
	case reflect.String:
		return types.StringType
	case reflect.Slice:
		return types.NewListType(s.declare(t.Elem()))
	case reflect.Map:
		return types.NewMapType(types.StringType, s.declare(t.Elem()))
	}
	fields := map[string]*types.Type{}
	for _, f := range figures.Fields(t) {
		fields[f.Name] = s.declare(f.Type)
	}
	s.structs[t.String()] = fields
	return types.NewObjectType(t.String())
}

func (s *schema) FindStructType(name string) (*types.Type, bool) {
	if s.structs[name] == nil {
		return s.Provider.FindStructType(name)
	}
	return types.NewTypeTypeWithParam(types.NewObjectType(name)), true
}

// FindStructFieldType gives no accessors, so that CEL reads fields through object.Get.
func (s *schema) FindStructFieldType(name, field string) (*types.FieldType, bool) {
	t, ok := s.structs[name][field]
	if !ok {
		return s.Provider.FindStructFieldType(name, field)
	}
	return &types.FieldType{Type: t}, true
}
