// Package scenarios holds the built-in scenarios. Each needs no other file, so a copy of it runs anywhere.
package scenarios

import (
	"embed"
	"io/fs"
	"regexp"
	"strings"
)

const extension = ".yaml"

//go:embed *.yaml
var files embed.FS

// Names lists the scenarios in alphabetical order.
func Names() []string {
	// Glob fails only on a malformed pattern.
	names, _ := fs.Glob(files, "*"+extension)
	for i := range names {
		names[i] = strings.TrimSuffix(names[i], extension)
	}
	return names
}

// Text returns a scenario's file, comments included.
func Text(name string) (text []byte, ok bool) {
	text, err := files.ReadFile(name + extension)
	return text, err == nil
}

var descriptionLine = regexp.MustCompile(`(?m)^description: (.+)$`)

// Description says in a line what a scenario asks. It is empty for an unknown name.
func Description(name string) string {
	text, _ := Text(name)
	if match := descriptionLine.FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return ""
}
