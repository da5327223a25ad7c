package source

import (
	"bytes"
	"regexp"

	"go.yaml.in/yaml/v3"
)

// section is a part of a file that can be parsed alone.
type section struct {
	text        []byte
	linesBefore int
}

var documentStart = regexp.MustCompile(`^---(\s|$)`)

// sections cuts text before each document. YAML allows that mark nowhere else, not even inside quotes.
func sections(text []byte) (all []section) {
	var current section
	from, offset, number, afterDirective := 0, 0, 0, false
	for line := range bytes.Lines(text) {
		starts, directive := documentStart.Match(line), bytes.HasPrefix(line, []byte("%YAML "))
		// A directive belongs to the document that follows it.
		if directive || starts && !afterDirective {
			current.text = text[from:offset]
			all, current, from = append(all, current), section{linesBefore: number}, offset
		}
		afterDirective = directive || afterDirective && !starts
		offset, number = offset+len(line), number+1
	}
	current.text = text[from:]
	return append(all, current)
}

// place gives nodes the file's own line numbers.
func (s section) place(node *yaml.Node) {
	if s.linesBefore > 0 {
		node.Line += s.linesBefore
		for _, child := range node.Content {
			s.place(child)
		}
	}
}

// HasAnchor reports whether YAML text names a value that text further on could refer to.
func HasAnchor(text []byte) (found bool) {
	if !bytes.Contains(text, []byte("&")) {
		return false
	}
	var visit func(*yaml.Node) bool
	visit = func(node *yaml.Node) bool {
		found = found || node.Anchor != ""
		for _, child := range node.Content {
			visit(child)
		}
		return !found
	}
	// Whoever reads the text reports its syntax.
	_ = eachDocument(text, visit)
	return found
}
