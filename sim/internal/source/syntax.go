package source

import (
	"bytes"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxBisected bounds the text that is parsed again and again to place a syntax error.
const maxBisected = 256 << 10

var (
	syntaxError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	tabIndent   = regexp.MustCompile(`^[ -]*\t`)
)

// syntaxFixes is keyed by a part of the parser's message.
var syntaxFixes = []struct{ message, fix string }{
	{"',' or '}'", "close the {, put a comma between its entries, and quote any value that holds brackets or a colon"},
	{"',' or ']'", "close the [, put a comma between its items, and quote any item that holds brackets or a colon"},
	{"mapping values are not allowed", "indent this line like its neighbours, or quote a value that holds a colon and a space"},
	{"expected ':'", "write key: value, with a space after the colon"},
	{"unknown anchor", "define it with &name above this line, or quote a value that starts with *"},
	{"alphabetic or numeric", "quote a value that starts with !, & or *"},
	{"whitespace or line break", "quote a value that starts with !"},
	{"end of stream", "close the quotes"},
	{"escape", "use single quotes around text with backslashes"},
	{"cannot start any token", "remove any ``` fence, and quote a value that starts with @, ` or %"},
	{"control characters", "remove the invisible character"},
	{"document start", "put a line of --- between documents, and check that brackets match"},
}

func (b *builder) explainSyntax(s section, err error) {
	parts := syntaxError.FindStringSubmatch(err.Error())
	reported, _ := strconv.Atoi(parts[1])
	line, message := s.linesBefore+s.offendingLine(max(reported, 1), err), parts[2]
	switch {
	case strings.Contains(message, "max depth"):
		b.tooDeep(line)
		return
	case tabIndent.Match(b.line(line)) || strings.Contains(message, "tab character"):
		b.problems.Add(Position{b.file, line}, "this line is indented with a tab, which YAML does not allow", "indent with spaces")
		return
	}
	for _, near := range []int{line, line - 1} {
		if bytes.ContainsRune(b.line(near), '\u00a0') {
			b.problems.Add(Position{b.file, max(near, 1)}, "this line has a no-break space, which YAML does not count as a space", "type its spaces again; text copied from a web page often has them")
			return
		}
	}
	fix := "indent this line like its neighbours, and check its quotes and brackets"
	for _, known := range syntaxFixes {
		if strings.Contains(message, known.message) {
			fix = known.fix
			break
		}
	}
	b.problems.Add(Position{b.file, line}, "not valid YAML: "+message, fix)
}

// offendingLine finds the first line by which the text has this error. go.yaml.in/yaml/v3/decode.go reports
// the line before the enclosing block, which can be a whole document away.
func (s section) offendingLine(reported int, err error) int {
	if len(s.text) > maxBisected {
		return reported
	}
	var ends []int
	end := 0
	for line := range bytes.Lines(s.text) {
		end += len(line)
		ends = append(ends, end)
	}
	first := max(0, min(reported, len(ends))-1)
	return first + 1 + sort.Search(len(ends)-first-1, func(i int) bool {
		prefixErr := eachDocument(s.text[:ends[first+i]], func(*yaml.Node) bool { return true })
		return prefixErr != nil && prefixErr.Error() == err.Error()
	})
}
