package scenario

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fleetsim/fleetsim/fixtures"
	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/trace"
)

type schema = jsonschema.Schema

// Schema describes the file to editors. It accepts all that the reader does, and leaves to the reader
// most limits, references between keys, and Kubernetes objects.
func Schema() (*jsonschema.Schema, error) {
	g := &generator{types: map[reflect.Type]*schema{}}
	g.scalars()
	g.words()
	g.unions()
	g.rules()
	root := infer[scenarioForm](g)
	allowNulls(root)
	// Draft 7 is the latest that every common editor knows.
	root.Schema, root.Title = "http://json-schema.org/draft-07/schema#", "fleetsim scenario"
	root.PatternProperties = map[string]*schema{"^" + anchorPrefix: {Description: "Not read. A place to define YAML anchors."}}
	return root, g.err
}

// generator holds the schemas that cannot be inferred from a type alone. Each must be defined before the forms that hold it.
type generator struct {
	types map[reflect.Type]*schema
	err   error
}

func define[T any](g *generator, s *schema) { g.types[reflect.TypeFor[T]()] = s }

func infer[T any](g *generator) *schema {
	s, err := jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: g.types})
	if err != nil {
		g.err = errors.Join(g.err, err)
		return &schema{}
	}
	return s
}

// scalars follows the reader, which goes by a scalar's text, whether or not it is in quotes.
func (g *generator) scalars() {
	const (
		unsigned = `(\d+\.?\d*|\.\d+)`
		number   = `[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?`
		quantity = `[-+]?` + unsigned + `([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d+)?`
		duration = `(` + unsigned + `(ns|us|µs|ms|s|m|h|d))+`
	)
	zero := new(0.0)
	notNegative := func(s *schema) *schema { s.Minimum = zero; return s }
	define[textForm](g, &schema{Types: []string{"string", "number", "boolean"}})
	define[labelForm](g, &schema{Types: []string{"string", "number", "boolean", "null"}})
	define[boolForm](g, written(anyCase("true", "false", "yes", "no", "y", "n", "on", "off"), "true or false", "boolean"))
	define[integerForm](g, written(number, "a whole number", "integer"))
	define[countForm](g, notNegative(written(number, "a whole number", "integer")))
	define[numberForm](g, notNegative(written(number, "a number", "number")))
	define[quantityForm](g, notNegative(written(quantity, "a quantity such as 4 or 500m", "number")))
	define[bytesForm](g, notNegative(written(quantity, "a quantity such as 16Gi", "number")))
	define[rateForm](g, written(unsigned+` */ *\S+`, "a rate such as 50/s, 30/m or 1/10m"))
	// Zero alone needs no unit.
	define[durationForm](g, &schema{AnyOf: []*schema{written("0|"+duration, "a duration such as 90s, 1h30m or 2d"), enum(0)}})
	define[objectForm](g, &schema{Type: "object"})
}

func (g *generator) words() {
	defineWords(g, formatVersions)
	defineWords(g, fileKinds)
	defineWords(g, clocks)
	defineWords(g, audits)
	defineWords(g, clientLimits)
	defineWords(g, profiles)
	defineWords(g, kubelets)
	defineWords(g, nodeListFormats)
	defineWords(g, modes)
	defineWords(g, nodeEffects)
	defineWords(g, deviceEffects)
	defineWords(g, tolerationOperators)
	defineWords(g, failurePolicies)
	defineWords(g, traceFormats)
	defineWords(g, dateOrders)
	defineWords(g, decimalMarks)
	defineWords(g, badRowChoices)
	defineWords(g, taintForms)
	defineWords(g, resizeLevels)
	defineWords(g, outages)
	defineWords(g, oldKeyChoices)
	define[policyForm](g, enum(fixtures.PolicyNames()...))
	// The enum is for completion: traces and imports bring models of their own.
	define[modelForm](g, anyOf(enum(gpu.Models()...), infer[textForm](g)))

	var numbers []float64
	for _, version := range emulatedVersions {
		number, err := strconv.ParseFloat(version, 64)
		numbers, g.err = append(numbers, number), errors.Join(g.err, err)
	}
	define[versionForm](g, anyOf(enum(numbers...), written("v?("+anyCase(emulatedVersions...)+")", "one of "+strings.Join(emulatedVersions, ", "))))
}

func (g *generator) unions() {
	defineOneOrMore[textForm](g)
	defineOneOrMore[modelForm](g)
	defineOneOrMore[policyForm](g)

	object := func() *schema { return &schema{Type: "object", Required: []string{"kind"}} }
	define[configForm](g, anyOf(infer[textForm](g), object()))
	define[manifestForm](g, anyOf(infer[textForm](g), infer[libraryForm](g), object()))
	// An alias can put a whole list of objects among the items.
	define[oneOrMore[manifestForm]](g, anyOf(infer[manifestForm](g), listOf(anyOf(infer[manifestForm](g), listOf(&schema{Types: []string{"object", "array"}})))))
	define[seedsForm](g, anyOf(infer[countForm](g), listOf(infer[integerForm](g))))
	define[columnsForm](g, g.traceFields(trace.Fields(), "The header of the column that holds %s."))
	define[unitsForm](g, g.traceFields(trace.FieldsWithUnits(), "The unit of %s, where it is a bare number."))

	constrain[distributionForm](g, exactlyOne(keysIn[distributionForm]()...))
	define[lifetimeForm](g, anyOf(infer[durationForm](g), infer[distributionForm](g)))
}

// rules adds what depends on several keys, from the innermost forms out.
func (g *generator) rules() {
	constrain[arrivalForm](g, exactlyOne(keysIn[arrivalForm]()...))
	constrain[cardsForm](g, &schema{
		If:   &schema{Required: []string{"mode"}, Properties: map[string]*schema{"mode": words(gpu.Fractional)}},
		Else: &schema{Properties: map[string]*schema{"model": words(gpu.Models()...)}},
	})
	constrain[poolForm](g, anyOf(given("count"), given("file")))
	constrain[workloadForm](g, exactlyOne("count", "trace"))
	constrain[deviceTaintForm](g, exactlyOne("node", "pool"))
	constrain[nodeSetForm](g, exactlyOne("names", "pool"))
	constrain[eventForm](g, exactlyOne(keysIn[momentForm]()...), exactlyOne(keysIn[actionForm]()...))
}

func (g *generator) traceFields(fields []string, description string) *schema {
	s := &schema{Type: "object", Properties: map[string]*schema{}, PropertyOrder: fields, AdditionalProperties: &schema{Not: &schema{}}}
	for _, field := range fields {
		s.Properties[field] = infer[textForm](g)
		s.Properties[field].Description = fmt.Sprintf(description, field)
	}
	return s
}

func defineWords[Word ~string](g *generator, choices []Word) { define[Word](g, words(choices...)) }

func defineOneOrMore[Item any](g *generator) {
	define[oneOrMore[Item]](g, anyOf(infer[Item](g), listOf(infer[Item](g))))
}

func constrain[Form any](g *generator, rules ...*schema) {
	s := infer[Form](g)
	s.AllOf = rules
	define[Form](g, s)
}

// written is text that matches the pattern, or a value of one of the other types.
func written(pattern, wanted string, others ...string) *schema {
	return explained(&schema{Types: append(others, "string"), Pattern: "^(" + pattern + ")$"}, "Write "+wanted+".")
}

// explained gives editors a message to show in place of the pattern or rule that failed.
func explained(s *schema, message string) *schema {
	s.Extra = map[string]any{"errorMessage": message}
	return s
}

// words has an enum for completion, and a pattern for other letter cases.
func words[Word ~string](choices ...Word) *schema {
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	return anyOf(enum(names...), written(anyCase(names...), "one of "+strings.Join(names, ", ")))
}

// anyCase spells out both cases, because the patterns of JSON Schema have no flags.
func anyCase(words ...string) string {
	var pattern strings.Builder
	for i, word := range words {
		if i > 0 {
			pattern.WriteByte('|')
		}
		for _, r := range word {
			if unicode.IsLetter(r) {
				fmt.Fprintf(&pattern, "[%c%c]", unicode.ToLower(r), unicode.ToUpper(r))
			} else {
				pattern.WriteString(regexp.QuoteMeta(string(r)))
			}
		}
	}
	return pattern.String()
}

func enum[T any](values ...T) *schema {
	s := &schema{}
	for _, value := range values {
		s.Enum = append(s.Enum, value)
	}
	return s
}

// anyOf takes in the branches of a union among its choices.
func anyOf(choices ...*schema) *schema {
	s := &schema{}
	for _, choice := range choices {
		if choice.AnyOf != nil {
			s.AnyOf = append(s.AnyOf, choice.AnyOf...)
		} else {
			s.AnyOf = append(s.AnyOf, choice)
		}
	}
	return s
}

func listOf(item *schema) *schema { return &schema{Type: "array", Items: item} }

// given holds for a mapping that has the key, with a value other than null.
func given(key string) *schema {
	return &schema{Required: []string{key}, Properties: map[string]*schema{key: {Not: &schema{Type: "null"}}}}
}

func exactlyOne(keys ...string) *schema {
	one := &schema{}
	for _, key := range keys {
		one.OneOf = append(one.OneOf, given(key))
	}
	// Editors would blame a failed oneOf on its first branch, so the failure is moved to a type that no mapping has.
	return &schema{If: one, Else: explained(&schema{Type: "null"}, "Give exactly one of "+strings.Join(keys, ", ")+".")}
}

// allowNulls lets each optional key be null, which the reader takes for absent.
func allowNulls(s *schema) {
	if s == nil {
		return
	}
	for _, inner := range append([]*schema{s.Items, s.AdditionalProperties}, s.AnyOf...) {
		allowNulls(inner)
	}
	for key, value := range s.Properties {
		switch allowNulls(value); {
		case slices.Contains(s.Required, key), slices.Contains(value.Types, "null"):
		case value.AnyOf != nil:
			value.AnyOf = append(value.AnyOf, &schema{Type: "null"})
		case value.Type != "":
			value.Type, value.Types = "", []string{value.Type, "null"}
		default:
			value.Types = slices.Concat(value.Types, []string{"null"})
		}
	}
}
