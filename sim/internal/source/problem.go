// Package source reads the files that people write, in the forms in which they save them, and says
// where a mistake is, why it is one and how to put it right.
package source

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Position is a line of a file. For a value from the command line, File is the flag and Line is zero.
type Position struct {
	File string `json:",omitempty"`
	Line int    `json:",omitempty"`
}

// String gives FILE:LINE. A type that embeds Position prints as its position.
func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Problem is one mistake in the input.
type Problem struct {
	Position
	Cause string
	Fix   string
}

func (p Problem) Error() string {
	text := p.Cause
	if p.File != "" {
		text = p.String() + ": " + text
	}
	if p.Fix != "" {
		text += "\n  fix: " + p.Fix
	}
	return text
}

// Problems is every mistake found in some input. As an error it means bad input, not a fault.
type Problems []Problem

// maxPrinted keeps a file that is wrong on every line from flooding the terminal.
const maxPrinted = 50

func (ps Problems) Error() string {
	var lines []string
	for _, p := range ps[:min(len(ps), maxPrinted)] {
		lines = append(lines, p.Error())
	}
	if len(ps) > maxPrinted {
		lines = append(lines, fmt.Sprintf("and %d more problems", len(ps)-maxPrinted))
	}
	return strings.Join(lines, "\n")
}

// Add records a problem.
func (ps *Problems) Add(at Position, cause, fix string) {
	*ps = append(*ps, Problem{at, cause, fix})
}

// Merge records the problems in err, which may be nil. Those without a position get at.
func (ps *Problems) Merge(at Position, err error) {
	var many Problems
	var one Problem
	switch {
	case err == nil:
	case errors.As(err, &many):
	case errors.As(err, &one):
		many = Problems{one}
	default:
		many = Problems{{Cause: err.Error()}}
	}
	for _, p := range many {
		p.Position = cmp.Or(p.Position, at)
		*ps = append(*ps, p)
	}
}

// Err returns nil if there are no problems, and otherwise each once, by file and line.
func (ps Problems) Err() error {
	if len(ps) == 0 {
		return nil
	}
	var distinct Problems
	seen, fileOrder := map[Problem]bool{}, map[string]int{}
	for _, p := range ps {
		if _, ok := fileOrder[p.File]; !ok {
			fileOrder[p.File] = len(fileOrder)
		}
		if !seen[p] {
			seen[p] = true
			distinct = append(distinct, p)
		}
	}
	slices.SortStableFunc(distinct, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(fileOrder[a.File], fileOrder[b.File]), cmp.Compare(a.Line, b.Line))
	})
	return distinct
}

// Note is something about valid input that its author should know. It becomes a finding.
type Note struct {
	Kind    string
	Message string
}
