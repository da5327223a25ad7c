package importer

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// yamlStream cuts documents, and the entries under a top-level `items:`, apart by their lines.
// That is sound because YAML indents all that is inside an entry further than its dash.
type yamlStream struct {
	name string
	to   sink
	// rest is the document without its items, and entry the item being read.
	rest, entry lines
	hadItems    bool
	inItems     bool
	// whole is set by an anchor, which any later entry may refer to. The rest of the document is then not cut.
	whole bool
	// dash is the indentation of the entries.
	dash int
}

// lines is text, and the number that each of its lines has in the file.
type lines struct {
	text    []byte
	numbers []int
}

func (l *lines) add(line []byte, number int) {
	l.text, l.numbers = append(append(l.text, line...), '\n'), append(l.numbers, number)
}

func (l *lines) place(at *source.Position) {
	at.Line = l.numbers[max(0, min(at.Line, len(l.numbers))-1)]
}

// placeMention corrects a match of earlierLine.
func (l *lines) placeMention(mention string) string {
	var at source.Position
	at.Line, _ = strconv.Atoi(strings.TrimPrefix(mention, "on line "))
	l.place(&at)
	return "on line " + strconv.Itoa(at.Line)
}

func (l *lines) placeAll(v *source.Value) {
	l.place(&v.Position)
	for _, item := range v.Items {
		l.placeAll(item)
	}
}

func pieceOf(v *source.Value) piece { return piece{v.Position, v.JSON(), v} }

func (l *lines) empty() { l.text, l.numbers = l.text[:0], l.numbers[:0] }

var (
	earlierLine  = regexp.MustCompile(`on line \d+$`)
	documentMark = regexp.MustCompile(`^(---|\.\.\.)(\s|$)`)
	itemsKey     = regexp.MustCompile(`^items:\s*(#.*)?$`)
)

func (s *yamlStream) run(r *bufio.Reader, number int) error {
	// bufio.Scanner would search a long line from its start after every read.
	for line := []byte(nil); ; {
		part, more, err := r.ReadLine()
		if errors.Is(err, io.EOF) && len(line) == 0 {
			return s.endDocument()
		} else if err != nil && !errors.Is(err, io.EOF) {
			return unreadable(s.name, err)
		}
		if line = append(line, part...); len(s.rest.text)+len(s.entry.text)+len(line) > source.MaxDocumentSize {
			return problem(source.Position{File: s.name, Line: number},
				fmt.Sprintf("an object, or a List with anchors or in KYAML, is larger than the limit of %d MiB", source.MaxDocumentSize>>20), dumpAgain)
		}
		if !more {
			if err := s.line(line, number); err != nil {
				return err
			}
			line, number = line[:0], number+1
		}
	}
}

func (s *yamlStream) line(line []byte, number int) error {
	content := bytes.TrimLeft(line, " ")
	indent := len(line) - len(content)
	opensEntry := bytes.HasPrefix(content, []byte("- ")) || string(content) == "-"
	switch {
	case indent == 0 && documentMark.Match(line):
		if err := s.endDocument(); err != nil {
			return err
		}
		s.rest.add(line[len("---"):], number)
		return nil
	case s.whole:
	case indent == 0 && itemsKey.Match(line):
		// Files that were joined without --- between them give one List after another.
		if s.hadItems {
			return problem(source.Position{File: s.name, Line: number}, "a second list starts here, in the same document", "give each dump its own file, or put a line of --- between them")
		}
		if s.whole = source.HasAnchor(s.rest.text); s.whole {
			break
		}
		s.hadItems, s.inItems = true, true
		return nil
	case !s.inItems:
	case opensEntry && (len(s.entry.text) == 0 || indent == s.dash):
		if err := s.endEntry(); err != nil || s.whole {
			s.rest.add(line, number)
			return err
		}
		s.dash = indent
		s.entry.add(line, number)
		return nil
	case len(content) == 0 || content[0] == '#':
		if len(s.entry.text) > 0 {
			s.entry.add(line, number)
		}
		return nil
	case indent > 0 || content[0] == '\t':
		s.entry.add(line, number)
		return nil
	}
	s.inItems = false
	err := s.endEntry()
	s.rest.add(line, number)
	return err
}

// parse returns the values of l. They and its problems have the file's own line numbers.
func (s *yamlStream) parse(l *lines) (values []*source.Value, err error) {
	if len(l.text) == 0 {
		return nil, nil
	}
	documents, err := source.Documents(s.name, l.text)
	var problems source.Problems
	problems.Merge(source.Position{File: s.name}, err)
	for i := range problems {
		l.place(&problems[i].Position)
		problems[i].Cause = earlierLine.ReplaceAllStringFunc(problems[i].Cause, l.placeMention)
	}
	for _, document := range documents {
		l.placeAll(document)
		values = append(values, source.OneOrMore(document)...)
	}
	return values, problems.Err()
}

func (s *yamlStream) endEntry() error {
	defer s.entry.empty()
	if source.HasAnchor(s.entry.text) {
		s.whole, s.inItems = true, false
		s.rest.add([]byte("items:"), s.entry.numbers[0])
		s.rest.text, s.rest.numbers = append(s.rest.text, s.entry.text...), append(s.rest.numbers, s.entry.numbers...)
		return nil
	}
	items, err := s.parse(&s.entry)
	for i := 0; err == nil && i < len(items); i++ {
		err = s.to.item(pieceOf(items[i]))
	}
	return err
}

func (s *yamlStream) endDocument() error {
	defer s.rest.empty()
	if err := s.endEntry(); err != nil {
		return err
	}
	hadItems := s.hadItems
	s.hadItems, s.inItems, s.whole = false, false, false
	documents, err := s.parse(&s.rest)
	if err == nil && hadItems && len(documents) == 0 {
		return s.to.document(piece{Position: source.Position{File: s.name, Line: 1}, json: []byte("{}")}, true)
	}
	for i := 0; err == nil && i < len(documents); i++ {
		err = s.document(documents[i], hadItems)
	}
	return err
}

// document hands on the items of a List that was not cut one by one, so that each keeps its line.
func (s *yamlStream) document(v *source.Value, hadItems bool) error {
	if items := v.Get("items"); items != nil && items.Kind == source.List && v.Get("metadata").Get("name") == nil {
		for _, item := range items.Items {
			if err := s.to.item(pieceOf(item)); err != nil {
				return err
			}
		}
		items.Items, hadItems = nil, true
	}
	return s.to.document(pieceOf(v), hadItems)
}
