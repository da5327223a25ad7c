package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// page is a report before it is written for a terminal or as Markdown. Its text is not yet escaped.
type page struct {
	title, subtitle string
	tables          []table
	notes           []string
	verdict         string
}

type table struct {
	title  string
	header []string
	// bare leaves the header out on a terminal, where the rows explain themselves.
	bare bool
	rows [][]string
	// brief, if set, is how many rows a terminal shows.
	brief int
}

func (t *table) add(cells ...string) { t.rows = append(t.rows, cells) }

const (
	terminalWidth = 110
	// maxPadded keeps one long cell from pushing every row's last column off the screen.
	maxPadded = 56
	// maxMarkdownRows keeps a summary within what a pull request comment can hold.
	maxMarkdownRows = 100
)

func (t *table) firstRows(limit int) (rows [][]string, rest string) {
	if limit == 0 || len(t.rows) <= limit {
		return t.rows, ""
	}
	return t.rows[:limit], fmt.Sprintf("and %s more, which --json lists", integer(len(t.rows)-limit))
}

func (p *page) writeText(w io.Writer) error {
	var b strings.Builder
	fmt.Fprintln(&b, Plain(p.title))
	if p.subtitle != "" {
		fmt.Fprintln(&b, wrap(Plain(p.subtitle), 0))
	}
	for _, t := range p.tables {
		t.writeText(&b)
	}
	b.WriteByte('\n')
	for _, note := range p.notes {
		fmt.Fprintln(&b, wrap(Plain(note), 0))
	}
	fmt.Fprintln(&b, wrap(Plain(p.verdict), 0))
	_, err := io.WriteString(w, b.String())
	return err
}

func (t *table) writeText(b *strings.Builder) {
	if len(t.rows) == 0 {
		return
	}
	b.WriteByte('\n')
	if t.title != "" {
		fmt.Fprintln(b, t.title)
	}
	rows, rest := t.firstRows(t.brief)
	if !t.bare {
		rows = append([][]string{t.header}, rows...)
	}
	widths := make([]int, len(t.header))
	for _, row := range rows {
		for i, cell := range row {
			if width := utf8.RuneCountInString(Plain(cell)); width <= maxPadded {
				widths[i] = max(widths[i], width)
			}
		}
	}
	for _, row := range rows {
		line, last := "", len(row)-1
		for i, cell := range row[:last] {
			line += fmt.Sprintf("  %-*s", widths[i], Plain(cell))
		}
		indent, text := utf8.RuneCountInString(line)+2, Plain(row[last])
		overlong := slices.ContainsFunc(row[:last], func(cell string) bool { return utf8.RuneCountInString(cell) > maxPadded })
		if t.bare && (overlong || indent > terminalWidth/2 && indent+len(text) > terminalWidth) {
			// There is no room left for the last cell, which goes below.
			indent = widths[0] + 6
			line = strings.TrimRight(line, " ") + "\n" + strings.Repeat(" ", indent-2)
		}
		if t.bare {
			text = wrap(text, indent)
		}
		fmt.Fprintln(b, strings.TrimRight(line+"  "+text, " "))
	}
	if rest != "" {
		fmt.Fprintln(b, "  "+rest)
	}
}

// wrap breaks text that starts at a column, and goes on at that column.
func wrap(text string, indent int) string {
	var b strings.Builder
	column := indent
	for i, word := range strings.Split(text, " ") {
		width := utf8.RuneCountInString(word)
		switch {
		case i == 0:
		case column+1+width > terminalWidth:
			b.WriteString("\n" + strings.Repeat(" ", indent))
			column = indent
		default:
			b.WriteByte(' ')
			column++
		}
		b.WriteString(word)
		column += width
	}
	return b.String()
}

func (p *page) writeMarkdown(w io.Writer) error {
	var b strings.Builder
	fmt.Fprintf(&b, "## %s\n\n**%s**\n", markdown(p.title), markdown(p.verdict))
	if p.subtitle != "" {
		fmt.Fprintf(&b, "\nScenario: %s\n", markdown(p.subtitle))
	}
	for _, t := range p.tables {
		t.writeMarkdown(&b)
	}
	for _, note := range p.notes {
		fmt.Fprintf(&b, "\n%s\n", markdown(note))
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func (t *table) writeMarkdown(b *strings.Builder) {
	if len(t.rows) == 0 {
		return
	}
	if t.title != "" {
		fmt.Fprintf(b, "\n### %s\n", t.title)
	}
	fmt.Fprintf(b, "\n| %s |\n|%s\n", strings.Join(t.header, " | "), strings.Repeat("---|", len(t.header)))
	rows, rest := t.firstRows(maxMarkdownRows)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprintf(b, "| %s ", markdown(cell))
		}
		b.WriteString("|\n")
	}
	if rest != "" {
		fmt.Fprintf(b, "\n%s.\n", rest)
	}
}
