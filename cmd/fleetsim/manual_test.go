package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// block is a fenced piece of the manual.
type block struct {
	page, language, text string
	line                 int
}

func (b block) String() string { return fmt.Sprintf("%s:%d", b.page, b.line) }

var fenced = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")

// blocks lists those in any of the languages, from README.md and docs/.
func blocks(t *testing.T, languages ...string) (found []block) {
	t.Helper()
	pages, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	for _, page := range append(pages, "../../README.md") {
		text := read(t, page)
		for _, at := range fenced.FindAllStringSubmatchIndex(text, -1) {
			if language := text[at[2]:at[3]]; slices.Contains(languages, language) {
				found = append(found, block{filepath.Base(page), language, text[at[4]:at[5]], 1 + strings.Count(text[:at[0]], "\n")})
			}
		}
	}
	require.NotEmpty(t, found)
	return found
}
