// Package report presents results: on a terminal, as Markdown, JUnit and CSV, and in an output folder.
// Whatever a user wrote stays text in each of them.
package report

import (
	"strconv"
	"strings"
	"unicode"
)

// Plain puts text on one line, and spells out the characters that a terminal would obey.
func Plain(text string) string {
	var b strings.Builder
	for _, r := range strings.TrimSpace(text) {
		switch {
		case r == '\n' || r == '\t':
			b.WriteByte(' ')
		case unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}

// markdown escapes text for a table cell, a list item or a heading.
func markdown(text string) string {
	var b strings.Builder
	for _, r := range Plain(text) {
		switch {
		case r == '<':
			b.WriteString("&lt;")
		case r == '>':
			b.WriteString("&gt;")
		case r == '&':
			b.WriteString("&amp;")
		case r == '@':
			// GitHub notifies whoever is mentioned, even after a backslash.
			b.WriteString("@&#8203;")
		case strings.ContainsRune("\\`*_[]|#~$!", r):
			b.WriteByte('\\')
			b.WriteRune(r)
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}
