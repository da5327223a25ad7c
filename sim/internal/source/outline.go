package source

import (
	"strconv"
	"strings"
)

// Outline remembers where the fields of a value were written, after the file itself is gone.
// It leaves out whatever is on the same line as its parent.
type Outline struct {
	// File is set only where it differs from the parent's.
	File string `json:"f,omitempty"`
	Line int    `json:"l,omitempty"`
	// Fields is keyed by a mapping's keys or a list's indexes.
	Fields map[string]*Outline `json:"k,omitempty"`
}

// Find returns the position of a path such as spec.containers[0].image or metadata.labels[a.b/c],
// or else of its longest prefix that was written. from is the position of the whole value.
func (o *Outline) Find(from Position, path string) Position {
	for o != nil && path != "" {
		if o, path = o.step(path); o != nil {
			from.Line = o.Line
			if o.File != "" {
				from.File = o.File
			}
		}
	}
	return from
}

// step takes the longest key that path starts with, because keys may hold dots themselves.
func (o *Outline) step(path string) (next *Outline, rest string) {
	path = strings.TrimPrefix(path, ".")
	if inner, ok := strings.CutPrefix(path, "["); ok {
		key, rest, _ := strings.Cut(inner, "]")
		if unquoted, err := strconv.Unquote(key); err == nil {
			key = unquoted
		}
		return o.Fields[key], rest
	}
	for end := len(path); end > 0; end = strings.LastIndexAny(path[:end], ".[") {
		if next := o.Fields[path[:end]]; next != nil {
			return next, path[end:]
		}
	}
	return nil, ""
}
