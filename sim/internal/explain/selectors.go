package explain

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"
)

// selectors evaluates CEL once for all the devices that agree on what an expression reads.
// A thousand MIG nodes have 200,000 devices, and a selector can seldom tell more than ten kinds apart.
type selectors struct {
	devices []*device
	cache   *cel.Cache
	byText  map[string]*selector
	// kinds holds, for each list of names, the kind of each device, or zero if not yet known.
	kinds map[string]*kinds
}

type kinds struct {
	ofDevice []int32
	ids      map[string]int32
}

type selector struct {
	program cel.CompilationResult
	// reads is nil if the expression may read anything.
	reads   []field
	kinds   *kinds
	results map[int32]match
}

type match struct {
	ok  bool
	err error
}

// field is an attribute or capacity that an expression names.
type field struct {
	capacity   bool
	domain, id string
}

func newSelectors(devices []*device, cache *cel.Cache) *selectors {
	return &selectors{devices: devices, cache: cache, byText: map[string]*selector{}, kinds: map[string]*kinds{}}
}

const (
	quoted    = `["']([\w./-]+)["']`
	domainMap = `\bdevice\.(attributes|capacity)\[` + quoted + `\]`
)

var (
	lookup      = regexp.MustCompile(domainMap + `(?:\.(\w+)(\s*\()?|\[` + quoted + `\])`)
	presence    = regexp.MustCompile(`(^|[(!&|]\s*)` + quoted + `\s+in\s+` + domainMap + `\s*($|[)&|?])`)
	plainFields = regexp.MustCompile(`\bdevice\.(driver|allowMultipleAllocations)\b`)
	anyUse      = regexp.MustCompile(`\bdevice\b`)
)

// fieldsOf lists what an expression names, and whether it surely reads nothing else.
func fieldsOf(expression string) (fields []field, complete bool) {
	fields, complete = []field{}, true
	for _, m := range lookup.FindAllStringSubmatch(expression, -1) {
		if isMethod := m[4] != ""; isMethod {
			complete = false
		} else {
			fields = append(fields, field{m[1] == "capacity", m[2], m[3] + m[5]})
		}
	}
	rest := lookup.ReplaceAllString(expression, "x")
	for _, m := range presence.FindAllStringSubmatch(rest, -1) {
		fields = append(fields, field{m[3] == "capacity", m[4], m[2]})
	}
	rest = plainFields.ReplaceAllString(presence.ReplaceAllString(rest, " x "), "x")
	return fields, complete && !anyUse.MatchString(rest)
}

// names returns the keys under which a device of that driver may hold the field.
func (f field) names(driver string) [2]resourcev1.QualifiedName {
	full := resourcev1.QualifiedName(f.domain + "/" + f.id)
	if f.domain == driver {
		return [2]resourcev1.QualifiedName{resourcev1.QualifiedName(f.id), full}
	}
	return [2]resourcev1.QualifiedName{full}
}

// value returns the field's text on a device, and a letter for its type, or zero if it is absent.
func (f field) value(d *device) (text string, kind byte) {
	for _, name := range f.names(d.pool.driver) {
		if capacity, found := d.Capacity[name]; found && f.capacity {
			return capacity.Value.String(), 'q'
		}
		attribute, found := d.Attributes[name]
		switch {
		case !found || f.capacity:
		case attribute.StringValue != nil:
			return *attribute.StringValue, 's'
		case attribute.VersionValue != nil:
			return *attribute.VersionValue, 'v'
		default:
			return attributeText(attribute), 'o'
		}
	}
	return "", 0
}

func (s *selectors) compile(all []resourcev1.DeviceSelector) []*selector {
	var compiled []*selector
	for _, one := range all {
		if one.CEL == nil {
			continue
		}
		text := one.CEL.Expression
		if s.byText[text] == nil {
			sel := &selector{program: s.cache.GetOrCompile(text), results: map[int32]match{}}
			key := "anything"
			if fields, complete := fieldsOf(text); complete {
				// Expressions that share their kinds must list the fields alike.
				slices.SortFunc(fields, func(a, b field) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
				sel.reads = slices.Compact(fields)
				key = fmt.Sprint(sel.reads)
			}
			if s.kinds[key] == nil {
				s.kinds[key] = &kinds{ofDevice: make([]int32, len(s.devices)), ids: map[string]int32{}}
			}
			sel.kinds, s.byText[text] = s.kinds[key], sel
		}
		compiled = append(compiled, s.byText[text])
	}
	return compiled
}

func (s *selector) kindOf(d *device) int32 {
	if s.reads == nil {
		return int32(d.index) + 1
	}
	if id := s.kinds.ofDevice[d.index]; id != 0 {
		return id
	}
	key := strconv.AppendBool(append(make([]byte, 0, 128), d.pool.driver...), d.shareable())
	for _, f := range s.reads {
		text, kind := f.value(d)
		key = append(strconv.AppendInt(append(key, kind), int64(len(text)), 10), ':')
		key = append(key, text...)
	}
	id, known := s.kinds.ids[string(key)]
	if !known {
		id = int32(len(s.kinds.ids)) + 1
		s.kinds.ids[string(key)] = id
	}
	s.kinds.ofDevice[d.index] = id
	return id
}

// matchAll applies selectors in order, as the allocator does.
func matchAll(ctx context.Context, all []*selector, d *device) match {
	for _, s := range all {
		kind := s.kindOf(d)
		result, known := s.results[kind]
		if !known {
			if s.program.Error != nil {
				return match{err: s.program.Error}
			}
			result.ok, _, result.err = s.program.DeviceMatches(ctx, cel.Device{
				Driver: d.pool.driver, AllowMultipleAllocations: d.AllowMultipleAllocations, Attributes: d.Attributes, Capacity: d.Capacity,
			})
			s.results[kind] = result
		}
		if !result.ok {
			return result
		}
	}
	return match{ok: true}
}

func namedFields(all []resourcev1.DeviceSelector) []field {
	var named []field
	for _, one := range all {
		if one.CEL == nil {
			continue
		}
		fields, _ := fieldsOf(one.CEL.Expression)
		for _, f := range fields {
			if !slices.Contains(named, f) {
				named = append(named, f)
			}
		}
	}
	return named
}
