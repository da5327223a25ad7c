package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"
)

// The limits of one YAML or JSON file.
const (
	MaxDocumentSize = 64 << 20 // bytes
	MaxDepth        = 100
	// MaxAliasValues and MaxAliasBytes bound what aliases may add to a file.
	MaxAliasValues = 1_000_000
	MaxAliasBytes  = 64 << 20
)

// Documents reads YAML, KYAML or JSON in any encoding that Text takes, and returns the documents that are
// not empty. Its error is Problems. With mistakes that leave the rest readable, such as a duplicate key,
// it returns the documents too.
func Documents(name string, data []byte) ([]*Value, error) {
	return readDocuments(name, data, func(text []byte) []section { return []section{{text: text}} })
}

// SoundDocuments is Documents for a file whose documents stand alone. It reports the syntax error of each, and
// returns those that have none.
func SoundDocuments(name string, data []byte) ([]*Value, error) {
	documents, err := Documents(name, data)
	if err == nil || len(documents) > 0 {
		return documents, err
	}
	return readDocuments(name, data, sections)
}

func readDocuments(name string, data []byte, cut func(text []byte) []section) ([]*Value, error) {
	if len(data) > MaxDocumentSize {
		return nil, Problems{{Position{name, 1}, fmt.Sprintf("the file is larger than the limit of %d MiB", MaxDocumentSize>>20), splitFix}}
	}
	text, err := Text(name, data)
	if err != nil {
		return nil, err
	}
	b := &builder{file: name, text: text, weights: map[*yaml.Node]weight{}}
	var documents []*Value
	if isJSON(text) {
		documents = b.jsonDocuments()
	} else {
		for _, s := range cut(text) {
			if !b.abandoned {
				documents = append(documents, b.yamlDocuments(s)...)
			}
		}
	}
	if b.abandoned {
		return nil, b.problems.Err()
	}
	return slices.DeleteFunc(documents, func(v *Value) bool { return v.Kind == Null }), b.problems.Err()
}

// builder makes the Values of one file.
type builder struct {
	file      string
	text      []byte
	lines     [][]byte // of text; split on first use
	weights   map[*yaml.Node]weight
	aliased   weight
	problems  Problems
	abandoned bool
}

func (b *builder) abandon(line int, cause, fix string) {
	if !b.abandoned {
		b.problems.Add(Position{b.file, line}, cause, fix)
	}
	b.abandoned = true
}

func (b *builder) tooDeep(line int) {
	b.abandon(line, fmt.Sprintf("values are nested deeper than the limit of %d levels", MaxDepth), "flatten the document")
}

func (b *builder) line(number int) []byte {
	if b.lines == nil {
		b.lines = bytes.Split(b.text, []byte("\n"))
	}
	return b.lines[max(0, min(number, len(b.lines))-1)]
}

// yamlDocuments returns none for a section with a syntax error.
func (b *builder) yamlDocuments(s section) []*Value {
	var documents []*Value
	err := eachDocument(s.text, func(root *yaml.Node) bool {
		s.place(root)
		if b.weigh(root); !b.abandoned {
			documents = append(documents, b.value(root, 0))
		}
		return !b.abandoned
	})
	if err != nil {
		b.explainSyntax(s, err)
		return nil
	}
	return documents
}

func eachDocument(text []byte, visit func(root *yaml.Node) bool) error {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if len(document.Content) > 0 && !visit(document.Content[0]) {
			return nil
		}
	}
}

// weight is the size of a node once its aliases are expanded.
type weight struct{ values, bytes int }

func (w *weight) add(other weight) { w.values, w.bytes = w.values+other.values, w.bytes+other.bytes }

// weigh refuses runaway aliases before any of them is expanded.
func (b *builder) weigh(node *yaml.Node) weight {
	if node.Kind == yaml.AliasNode {
		target, complete := b.weights[node.Alias]
		if !complete {
			b.abandon(node.Line, fmt.Sprintf("the alias *%s is inside the value that it stands for", node.Value), "move the alias out of its own anchor")
		}
		if b.aliased.add(target); b.aliased.values > MaxAliasValues || b.aliased.bytes > MaxAliasBytes {
			b.abandon(node.Line, fmt.Sprintf("aliases expand past the limit of %d values or %d MiB", MaxAliasValues, MaxAliasBytes>>20), "use fewer aliases of aliases")
		}
		return target
	}
	total := weight{1, len(node.Value)}
	for _, child := range node.Content {
		if !b.abandoned {
			total.add(b.weigh(child))
		}
	}
	if node.Anchor != "" {
		b.weights[node] = total
	}
	return total
}

func (b *builder) value(node *yaml.Node, depth int) *Value {
	v := &Value{Position: Position{b.file, node.Line}}
	if depth > MaxDepth {
		b.tooDeep(node.Line)
		return v
	}
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	b.checkTag(node)
	switch {
	case node.Kind == yaml.MappingNode:
		v.Kind, v.Items = Map, b.fields(node, depth)
	case node.Kind == yaml.SequenceNode:
		v.Kind = List
		for _, item := range node.Content {
			v.Items = append(v.Items, b.value(item, depth+1))
		}
	case node.Style == 0 || node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str":
		return Plain(v.Position, node.Value)
	default:
		v.Kind, v.Text = String, node.Value
	}
	return v
}

var standardTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq", "!!merge", "!!timestamp"}

// checkTag matters most for CEL, where YAML would swallow a leading "not" and so invert the expression.
func (b *builder) checkTag(node *yaml.Node) {
	tagged := node.Style&yaml.TaggedStyle != 0 && !slices.Contains(standardTags, node.Tag)
	if !tagged && node.Kind == yaml.ScalarNode && node.Style == 0 && node.Value != "" {
		// go.yaml.in/yaml/v3/decode.go drops a lone "!" without a trace. Columns count characters, so
		// this looks at the right byte on any line that is ASCII up to there.
		line := b.line(node.Line)
		tagged = node.Column <= len(line) && bytes.HasPrefix(line[node.Column-1:], []byte("! ")) &&
			!bytes.ContainsFunc(line[:node.Column-1], func(r rune) bool { return r > 127 })
	}
	if tagged {
		b.problems.Add(Position{b.file, node.Line}, "YAML reads a value that starts with ! as a tag", "put the whole value in quotes")
	}
}

// fields expands merge keys. A mapping's own keys win over merged ones, and earlier merges over later.
func (b *builder) fields(node *yaml.Node, depth int) []*Value {
	var own, merged []*Value
	for i := 0; i+1 < len(node.Content); i += 2 {
		key, content := node.Content[i], node.Content[i+1]
		if len(own) > 0 && splitAtComma(node.Content[i-1], key, content) {
			last := own[len(own)-1]
			last.Kind, last.Text = String, last.Text+","+key.Value
			continue
		}
		name, v := b.value(key, depth+1), b.value(content, depth+1)
		v.Key, v.Line = name.Text, key.Line
		switch {
		case key.Tag == "!!merge":
			merged = append(merged, b.mergedFields(v)...)
		case name.Kind == List || name.Kind == Map:
			b.problems.Add(v.Position, "a key is "+name.Describe()+", as an unfilled {{ template }} would be", "render the template first, or put the value in quotes")
		default:
			own = append(own, v)
		}
	}
	own, seen := b.distinct(own)
	for _, v := range merged {
		if seen[v.Key] == nil {
			seen[v.Key], own = v, append(own, v)
		}
	}
	return own
}

func (b *builder) mergedFields(v *Value) (fields []*Value) {
	sources := []*Value{v}
	if v.Kind == List {
		sources = v.Items
	}
	for _, from := range sources {
		if from.Kind != Map {
			b.problems.Add(v.Position, "<< cannot merge "+from.Describe(), "give it a mapping, as in <<: *defaults")
			continue
		}
		fields = append(fields, from.Items...)
	}
	return fields
}

// distinct reports and drops the repeats of a key.
func (b *builder) distinct(fields []*Value) ([]*Value, map[string]*Value) {
	seen := make(map[string]*Value, len(fields))
	return slices.DeleteFunc(fields, func(v *Value) bool {
		first := seen[v.Key]
		if first == nil {
			seen[v.Key] = v
			return false
		}
		fix := "keep one of them"
		if v.Key == "apiVersion" {
			fix = "put a line of --- between two objects"
		}
		b.problems.Add(v.Position, fmt.Sprintf("duplicate key %s: it is also on line %d", Quote(v.Key), first.Line), fix)
		return true
	}), seen
}

var leadingDigit = regexp.MustCompile(`^\d`)

// splitAtComma knows {count: 1,000}, which YAML reads as a count of 1 and an empty key 000.
func splitAtComma(previous, key, content *yaml.Node) bool {
	if content.Kind != yaml.ScalarNode || content.Value != "" || content.Style != 0 || key.Style != 0 {
		return false
	}
	return previous.Kind == yaml.ScalarNode && previous.Style == 0 && previous.Line == key.Line && leadingDigit.MatchString(key.Value)
}
