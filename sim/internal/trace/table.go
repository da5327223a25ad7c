package trace

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

const (
	noteKind = "trace"
	// maxTitleRows is how far down the header is looked for.
	maxTitleRows = 50
	// maxProblems is where reading stops in a file that is wrong throughout.
	maxProblems = 100
	shownLines  = 5
)

var (
	separators = []rune{',', ';', '\t', '|', ' '}
	blanks     = regexp.MustCompile(`(?m)^[ \t]+|[ \t]+$`)
)

// table is a file of rows under a header, and what was found while reading it.
type table struct {
	file      string
	text      []byte
	separator rune
	header    row
	problems  source.Problems
	notes     []source.Note
	remarks   []*remark
}

type row struct {
	line  int
	cells []string
}

// remark is one thing to say about some rows.
type remark struct {
	text  string
	count int
	lines []string
}

// openTable finds the separator and the header: the row near the top in which most cells are recognised.
func openTable(file string, data []byte, recognised func(cell string) bool) (*table, error) {
	t := &table{file: file}
	if bytes.HasPrefix(data, []byte("PK\x03\x04")) || bytes.HasPrefix(data, []byte("\x1f\x8b")) {
		return nil, source.Problems{{Position: t.at(1), Cause: "this is a workbook or a compressed file", Fix: "export or unpack it as CSV"}}
	}
	if !utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 {
		// Excel on Windows saves this way unless asked not to. Every byte decodes.
		data, _ = charmap.Windows1252.NewDecoder().Bytes(data)
		t.note("it is not UTF-8, and was read as Windows-1252")
	}
	var err error
	if t.text, err = source.Text(file, data); err != nil {
		return nil, err
	}
	best := 0
	for _, separator := range separators {
		if separator == ' ' && len(t.header.cells) > 1 {
			break // spaces separate only where nothing else does
		}
		reader := t.reader(separator)
		for range maxTitleRows {
			r, err := next(reader)
			if err != nil {
				break
			}
			// Where nothing is recognised, the widest row still gives messages the columns' names.
			score := min(len(r.cells), 99)
			if separator == ' ' {
				score = 0
			}
			if known := countFunc(r.cells, recognised); known > 0 {
				score = 100 * known
			}
			if score > best {
				best, t.separator, t.header = score, separator, r
			}
		}
	}
	if best == 0 {
		return nil, source.Problems{{Position: t.at(1), Cause: "the file has no header row", Fix: "start it with a row of column names"}}
	}
	return t, nil
}

func countFunc(cells []string, matches func(string) bool) (count int) {
	for _, cell := range cells {
		if matches(cell) {
			count++
		}
	}
	return count
}

func (t *table) reader(separator rune) *csv.Reader {
	text := t.text
	if separator == ' ' {
		text = blanks.ReplaceAll(text, nil)
	}
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.LazyQuotes = separator, -1, true
	reader.TrimLeadingSpace = separator != '\t'
	return reader
}

func next(reader *csv.Reader) (row, error) {
	cells, err := reader.Read()
	if err != nil {
		return row{}, err
	}
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
	}
	line, _ := reader.FieldPos(0)
	return row{line, cells}, nil
}

// rows returns the rows under the header that hold data.
func (t *table) rows(limit int) []row {
	if line := t.linePast(limit); line > 0 {
		t.tooLong(line, limit)
		return nil
	}
	var rows []row
	for reader := t.reader(t.separator); ; {
		r, err := next(reader)
		joined := strings.Join(r.cells, "")
		switch {
		case errors.Is(err, io.EOF):
			if len(rows) == 0 {
				t.problems.Add(t.at(t.header.line), "there are no rows under the header", "export the file again, with its data")
			}
			return rows
		case err != nil:
			t.problems.Add(t.at(t.header.line), "not valid CSV: "+err.Error(), "check the quotes")
			return nil
		case r.line == t.header.line || strings.Trim(joined, "-=: \x1a") == "" || strings.HasPrefix(joined, "sep="):
		case r.line < t.header.line:
			t.remark(r, "above the header, read as a title")
		case slices.EqualFunc(r.cells, t.header.cells, strings.EqualFold):
			t.remark(r, "left out as a repeat of the header")
		case strings.HasPrefix(joined, "#") && len(r.cells) < len(t.header.cells):
			t.remark(r, "left out as a comment")
		case t.swallowsRows(r):
			t.problems.Add(t.at(r.line), "a quote opens in this row and takes in the rows below it", `close it, and write a quote inside a cell as ""`)
			return nil
		case len(rows) == limit:
			t.tooLong(r.line, limit)
			return nil
		default:
			rows = append(rows, r)
		}
	}
}

func (t *table) tooLong(line, limit int) {
	t.problems.Add(t.at(line), fmt.Sprintf("the file has more rows than the limit of %d", limit), "export a part of it")
}

// linePast finds the first row past the limit without parsing any, or returns zero. It counts only the lines
// that are plainly rows: with a digit, and neither a comment, a header nor inside quotes.
func (t *table) linePast(limit int) int {
	var header []byte
	number, count, quotes := 0, 0, 0
	for line := range bytes.Lines(t.text) {
		if number++; number == t.header.line {
			header = line
		}
		if header != nil && quotes%2 == 0 && bytes.ContainsAny(line, "0123456789") && !bytes.Contains(line, []byte("#")) && !bytes.EqualFold(line, header) {
			if count++; count > limit {
				return number
			}
		}
		quotes += bytes.Count(line, []byte(`"`))
	}
	return 0
}

// swallowsRows tells a stray quote from a cell of several lines: what follows the line break looks like a row.
func (t *table) swallowsRows(r row) bool {
	return slices.ContainsFunc(r.cells, func(cell string) bool {
		_, rest, broken := strings.Cut(cell, "\n")
		return broken && strings.Count(rest, string(t.separator)) >= max(1, len(t.header.cells)-1)
	})
}

func (t *table) at(line int) source.Position { return source.Position{File: t.file, Line: line} }

func (t *table) note(format string, args ...any) {
	t.notes = append(t.notes, source.Note{Kind: noteKind, Message: t.file + ": " + fmt.Sprintf(format, args...)})
}

// remark counts a row under a text that completes "3 rows ...".
func (t *table) remark(r row, text string) {
	i := slices.IndexFunc(t.remarks, func(known *remark) bool { return known.text == text })
	if i < 0 {
		i, t.remarks = len(t.remarks), append(t.remarks, &remark{text: text})
	}
	known := t.remarks[i]
	if known.count++; known.count <= shownLines {
		known.lines = append(known.lines, strconv.Itoa(r.line))
	}
}

// allNotes words the remarks, after the other notes.
func (t *table) allNotes() []source.Note {
	for _, r := range t.remarks {
		switch lines := strings.Join(r.lines, ", "); {
		case r.count == 1:
			t.note("1 row %s (line %s)", r.text, lines)
		case r.count <= shownLines:
			t.note("%d rows %s (lines %s)", r.count, r.text, lines)
		default:
			t.note("%d rows %s (lines %s and more)", r.count, r.text, lines)
		}
	}
	t.remarks = nil
	return t.notes
}
