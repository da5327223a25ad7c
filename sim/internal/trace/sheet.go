package trace

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// The limits of one cell.
const (
	maxCores = 1e6
	maxBytes = 1 << 50
	maxGPUs  = 1e6
)

var (
	missingWords = []string{"nan", "null", "none", "unknown", "n/a", "na", "#n/a", "-", `\n`}
	totalWords   = []string{"total", "totals", "sum", "grandtotal", "subtotal", "average"}
)

// sheet reads typed cells from the columns of a table.
type sheet struct {
	*table
	times
	columns map[Field]*column
	data    []row
	skipBad bool

	current   row
	spoilt    bool // the current row has a mistake
	ambiguous map[Field]bool
}

func openSheet(file string, data []byte, l layout, options Options) (*sheet, error) {
	t, err := openTable(file, data, l.recognises)
	if err != nil {
		return nil, err
	}
	s := &sheet{table: t, columns: l.locate(t), skipBad: options.SkipBadRows, ambiguous: map[Field]bool{}}
	if len(t.problems) == 0 {
		s.data = t.rows(options.MaxRows)
	}
	s.times = times{
		numbers: &numbers{chosen: options.Decimal, seen: map[Decimal]bool{}, commaSeparated: t.separator == ','},
		order:   options.Dates, orders: map[DateOrder]bool{},
	}
	for field, c := range s.columns {
		if field == nameField || field == profileField || field == modelField {
			continue
		}
		for _, r := range s.data {
			s.learn(c.cell(r))
			s.learnOrder(c.cell(r))
		}
	}
	return s, t.problems.Err()
}

// cell is empty where the column is absent or the row has no value.
func (c *column) cell(r row) string {
	if c == nil || c.index >= len(r.cells) {
		return ""
	}
	cell := r.cells[c.index]
	if c.field != nameField && slices.ContainsFunc(missingWords, func(word string) bool { return strings.EqualFold(word, cell) }) {
		return ""
	}
	return cell
}

// each calls read for every row of the right shape. read calls sound before it keeps anything.
func (s *sheet) each(read func()) {
	width := 0
	for _, c := range s.columns {
		width = max(width, c.index+1)
	}
	for _, s.current = range s.data {
		cells, columns := s.current.cells, len(s.header.cells)
		s.spoilt = false
		switch {
		case len(s.problems) >= maxProblems:
			s.problems.Add(s.at(s.current.line), fmt.Sprintf("reading stopped here, after %d mistakes", maxProblems), "put those right first")
			return
		case len(cells) < width || strings.Join(cells[min(columns, len(cells)):], "") != "":
			s.rejectRow("the wrong number of cells", fmt.Sprintf("this row has %d cells, and the header has %d", len(cells), columns), "give it one for each column, and quote any cell that holds the separator")
		case slices.Contains(totalWords, squeeze(cells[0])) && slices.Contains(cells[:width], ""):
			s.rejectRow("a total", "this row is a total of the others", "remove it")
		default:
			read()
		}
	}
}

func (s *sheet) sound() bool { return !s.spoilt }

// rejectRow refuses the current row or, if the user allows, leaves it out with a note that gives the reason.
func (s *sheet) rejectRow(reason, cause, fix string) {
	if !s.skipBad {
		s.problems.Add(s.at(s.current.line), cause, fix)
	} else if !s.spoilt {
		s.remark(s.current, "left out for "+reason)
	}
	s.spoilt = true
}

// check reports whether a cell was read without error.
func (s *sheet) check(field Field, err error) bool {
	if err == nil {
		return true
	}
	c := s.columns[field]
	problem, _ := errors.AsType[source.Problem](err)
	cause := fmt.Sprintf("column %d (%s): %s", c.index+1, c.header, problem.Cause)
	if _, unclear := errors.AsType[ambiguity](err); !unclear {
		s.rejectRow("a mistake in "+c.header, cause, problem.Fix)
	} else if s.spoilt = true; !s.ambiguous[field] {
		s.ambiguous[field] = true
		s.problems.Add(s.at(s.current.line), cause, problem.Fix)
	}
	return false
}

func (s *sheet) text(field Field) string { return s.columns[field].cell(s.current) }

// require reports whether the cell has a value, and rejects the row if not.
func (s *sheet) require(field Field) bool {
	return s.text(field) != "" || s.check(field, source.Problem{Cause: "there is no value", Fix: "fill it in, or remove the row"})
}

// number reads a cell of at most limit, in the column's unit or its own. It reports false without a sound value.
func (s *sheet) number(field Field, known units, bare, limit float64) (float64, bool) {
	cell := s.text(field)
	if cell == "" {
		return 0, false
	}
	bare = cmp.Or(s.columns[field].unit, bare)
	value, isNumber, err := s.amount(cell, known, cmp.Or(bare, math.NaN()))
	switch {
	case !isNumber:
		err = mistake(cell, "is not a number", "correct the cell, or map another column")
	case err != nil:
	case cell == "0":
		return 0, true
	case math.IsNaN(value):
		err = ambiguity{mistake(cell, "has no unit", fmt.Sprintf("add units: {%s: Gi} to the trace, or Mi, GB, MB or bytes", field))}
	case value > limit:
		err = mistake(cell, "is too large", "correct the cell, or the column's unit")
	}
	return value, s.check(field, err)
}

func (s *sheet) milliCPU() *int64 {
	if cores, ok := s.number(cpuField, cpuUnits, 1, maxCores); ok {
		return new(int64(math.Round(cores * 1000)))
	}
	return nil
}

func (s *sheet) bytes(field Field) *int64 {
	if size, ok := s.number(field, byteUnits, 0, maxBytes); ok {
		return new(int64(math.Round(size)))
	}
	return nil
}

// whole reads a count. An empty cell is zero.
func (s *sheet) whole(field Field, limit float64) int {
	value, ok := s.number(field, nil, 1, limit)
	if !ok || value != math.Trunc(value) && !s.check(field, mistake(s.text(field), "is not a whole number", "correct the cell")) {
		return 0
	}
	return int(value)
}

// models reads a list such as V100|T4, which may repeat a model.
func (s *sheet) models() []string {
	var models []string
	for name := range strings.SplitSeq(s.text(modelField), "|") {
		if name = strings.TrimSpace(name); name != "" {
			models = append(models, name)
		}
	}
	slices.Sort(models)
	return slices.Compact(models)
}
