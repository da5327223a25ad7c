// Package htmlreport draws a run, a plan or a comparison as one HTML file. The file has no script
// and fetches nothing, its size does not grow with the run's, and whatever a user wrote stays text.
package htmlreport

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetsim/fleetsim/sim/internal/report"
	"github.com/fleetsim/fleetsim/sim/result"
)

//go:embed page.html
var pageText string

var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{"text": clip}).Parse(pageText))

// The limits that keep a page small. The stored result has the rest.
const (
	maxRows   = 200
	maxLength = 600
	// openRows is how many rows of a table show before it is unfolded.
	openRows = 12
)

type page struct {
	Kind, Name, Description string
	// Good colours the page's badge, which says Status.
	Good           bool
	Status, Answer string
	Details        []string
	Warnings       []string
	Tiles          []tile
	Sections       []section
	Footer         string
}

type tile struct{ Value, Label string }

// section shows its parts in this order, and is left out if it has none.
type section struct {
	Title, Lead string
	Figures     []*figure
	Tables      []*table
	Map         *cardMap
	Points      []string
}

func (p *page) add(s section) {
	s.Figures = slices.DeleteFunc(s.Figures, func(f *figure) bool { return f == nil })
	s.Tables = slices.DeleteFunc(s.Tables, func(t *table) bool { return t == nil })
	s.Points = firstOf(s.Points)
	if len(s.Figures)+len(s.Tables)+len(s.Points) > 0 || s.Map != nil {
		p.Sections = append(p.Sections, s)
	}
}

// tile adds a headline figure, if it was measured.
func (p *page) tile(v *float64, format func(float64) string, label string) {
	if v != nil {
		p.Tiles = append(p.Tiles, tile{format(*v), label})
	}
}

func (p *page) write(w io.Writer) error {
	p.Warnings = firstOf(p.Warnings)
	for _, s := range p.Sections {
		for _, f := range s.Figures {
			if err := f.render(len(s.Figures) == 1); err != nil {
				return fmt.Errorf("drawing %q: %w", f.Title, err)
			}
		}
	}
	return pageTemplate.Execute(w, p)
}

func firstOf(points []string) []string {
	if len(points) <= maxRows {
		return points
	}
	return append(points[:maxRows:maxRows], more(len(points)-maxRows))
}

func more(n int) string { return "And " + report.Number(float64(n)) + " more, in the stored result." }

type table struct {
	Header []cell
	// Folded follows Rows, and shows on request.
	Rows, Folded [][]cell
	More         string
}

type cell struct{ Text, Class string }

var (
	numeric = regexp.MustCompile(`^([-+]?\d[\d,.dhms%]*( GiB)?|n/a|never|never served|chosen)$`)
	marks   = map[string]string{"ok": "good", "better": "good", "chosen": "good", "passed": "good", "FAIL": "bad", "WORSE": "bad", "none fits": "bad"}
)

// newTable returns nil for a table without rows.
func newTable(from report.Table) *table {
	if len(from.Rows) == 0 {
		return nil
	}
	t, rows := &table{}, from.Rows[:min(len(from.Rows), maxRows)]
	if len(from.Rows) > maxRows {
		t.More = more(len(from.Rows) - maxRows)
	}
	for column, title := range from.Header {
		class := "number"
		if slices.ContainsFunc(rows, func(row []string) bool { return !numeric.MatchString(row[column]) }) {
			class = "short"
		}
		if slices.ContainsFunc(rows, func(row []string) bool { return len(row[column]) > 28 }) {
			class = "long"
		}
		t.Header = append(t.Header, cell{title, class})
	}
	for _, row := range rows {
		cells := make([]cell, len(row))
		for column, text := range row {
			cells[column] = cell{text, strings.TrimSpace(t.Header[column].Class + " " + marks[text])}
		}
		t.Rows = append(t.Rows, cells)
	}
	if len(t.Rows) > openRows+3 {
		t.Rows, t.Folded = t.Rows[:openRows], t.Rows[openRows:]
	}
	return t
}

func clip(text string) string { return shorten(text, maxLength) }

func shorten(text string, length int) string {
	if runes := []rune(report.Plain(text)); len(runes) > length {
		return string(runes[:length-1]) + "…"
	}
	return report.Plain(text)
}

func madeBy(e result.Environment) string {
	return fmt.Sprintf("Simulated by fleetsim %s on the control plane of Kubernetes %s.", e.Fleetsim, e.Kubernetes)
}
