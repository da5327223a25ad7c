// Package render writes the report of a check for people and for CI systems. It is pure.
package render

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/verdict"
)

// Text writes the diffs, the findings as FILE:LINE: SEVERITY: OBJECT: MESSAGE, and a summary.
func Text(w io.Writer, r *verdict.Report, withInfo bool) error {
	var text strings.Builder
	for _, d := range r.Diffs {
		fmt.Fprintf(&text, "%s: %s\n", Escaped(source.Position{File: d.File, Line: d.Line}.String()), Escaped(d.Title()))
		for _, line := range DiffLines(d) {
			fmt.Fprintln(&text, line)
		}
		text.WriteByte('\n')
	}
	afterDiffs := text.Len()
	for _, finding := range r.Findings {
		if withInfo || finding.Severity != verdict.Info {
			text.WriteString(findingText(finding))
		}
	}
	if text.Len() > afterDiffs {
		text.WriteByte('\n')
	}
	text.WriteString(summary(r))
	_, err := io.WriteString(w, text.String())
	return err
}

// DiffLines words a diff, indented to go under its title.
func DiffLines(d verdict.Diff) (lines []string) {
	for _, mutation := range d.Mutations {
		lines = append(lines, "  "+Escaped(mutation.Policy))
		for _, change := range mutation.Changes {
			lines = append(lines, "    "+Escaped(change.String()))
		}
	}
	for _, denial := range d.Denials {
		lines = append(lines, "  "+Escaped(denial.Policy), "    ! denied: "+Escaped(denial.Message))
	}
	return lines
}

// Escaped spells out what a terminal would obey. It keeps every space, since golden files must tell "a b" from "a  b".
func Escaped(text string) string {
	var out strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, `\u%04x`, r)
		}
	}
	return out.String()
}

func findingText(f verdict.Finding) string {
	text := Escaped(positionOf(f).String()) + ": " + string(f.Severity) + ": "
	if f.Object != "" {
		text += Escaped(f.Object) + ": "
	}
	first, more, hasMore := strings.Cut(f.Message, "\n")
	text += Escaped(first) + " [" + string(f.Rule) + "]\n"
	if hasMore {
		for line := range strings.SplitSeq(more, "\n") {
			text += "    " + Escaped(line) + "\n"
		}
	}
	if f.Fix != "" {
		text += "  fix: " + Escaped(f.Fix) + "\n"
	}
	return text
}

func summary(r *verdict.Report) string {
	s := r.Summary
	versions := "on Kubernetes " + r.Kubernetes
	if r.From != "" {
		versions = fmt.Sprintf("from Kubernetes %s to %s", r.From, r.Kubernetes)
	}
	text := fmt.Sprintf("%s %s: %s, %s, %d for information.\n", count(s.Objects, "object"), versions, count(s.Errors, "error"), count(s.Warnings, "warning"), s.Infos)
	if s.Unchecked > 0 {
		text += fmt.Sprintf("%s could not be checked.\n", count(s.Unchecked, "object"))
	}
	if s.Unchanged > 0 {
		text += fmt.Sprintf("Not shown: %s that %s has too. Leave out --from to see all.\n", count(s.Unchanged, "problem"), r.From)
	}
	return text
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// JSON writes the report as one document.
func JSON(w io.Writer, r *verdict.Report) error { return writeJSON(w, r) }

func writeJSON[T any](w io.Writer, document T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}

func positionOf(f verdict.Finding) source.Position {
	return source.Position{File: f.File, Line: f.Line}
}
