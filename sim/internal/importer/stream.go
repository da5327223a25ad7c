package importer

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

const dumpAgain = "make the dump again with kubectl get -o json or -o yaml, and keep kubectl's messages out of it"

// piece is one object of a dump, as JSON.
type piece struct {
	source.Position
	json []byte
}

// sink takes the pieces of a stream. A List comes as its items and then as a document without them,
// so that only one object is parsed at a time, however large the dump.
type sink interface {
	item(piece) error
	// document is told whether items came before it.
	document(p piece, hadItems bool) error
}

// opensAsJSON tells JSON from KYAML, whose keys have no quotes.
var opensAsJSON = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)

func stream(name string, r io.Reader, to sink) error {
	// PowerShell's > writes UTF-16.
	text := bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), 1<<16)
	opening, err := text.Peek(512)
	if err != nil && !errors.Is(err, io.EOF) {
		return unreadable(name, err)
	}
	if opensAsJSON.Match(opening) {
		return newJSONStream(name, text, to).run()
	}
	return (&yamlStream{name: name, to: to}).run(text)
}

func problem(at source.Position, cause, fix string) error {
	return source.Problems{{Position: at, Cause: cause, Fix: fix}}
}

func unreadable(name string, err error) error {
	return problem(source.Position{File: name}, "cannot read it: "+err.Error(), "check the path and its permissions")
}

// jsonStream reads JSON values that follow one another.
type jsonStream struct {
	to      sink
	decoder *json.Decoder
	// ahead holds the text from offset on, which is where at is.
	ahead  bytes.Buffer
	offset int64
	at     source.Position
}

func newJSONStream(name string, r io.Reader, to sink) *jsonStream {
	s := &jsonStream{to: to, at: source.Position{File: name, Line: 1}}
	s.decoder = json.NewDecoder(io.TeeReader(r, &s.ahead))
	return s
}

func (s *jsonStream) position() source.Position {
	passed := s.ahead.Next(int(s.decoder.InputOffset() - s.offset))
	s.offset += int64(len(passed))
	s.at.Line += bytes.Count(passed, []byte("\n"))
	return s.at
}

func (s *jsonStream) invalid(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return problem(s.position(), "the dump is cut short after this line", dumpAgain)
	}
	return problem(s.position(), "not valid JSON after this line: "+err.Error(), dumpAgain)
}

func (s *jsonStream) run() error {
	for {
		opening, err := s.decoder.Token()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return s.invalid(err)
		case opening == json.Delim('{'):
			err = s.object()
		case opening == json.Delim('['):
			if err = s.items(); err == nil {
				err = s.to.document(piece{s.position(), []byte(bareList)}, true)
			}
		default:
			err = problem(s.position(), "this is not a Kubernetes object", dumpAgain)
		}
		if err != nil {
			return err
		}
	}
}

// bareList stands for the List around objects that were written as a plain array.
const bareList = `{"kind":"List"}`

func (s *jsonStream) object() error {
	at, fields, hadItems := s.position(), map[string]json.RawMessage{}, false
	for s.decoder.More() {
		key, err := s.decoder.Token()
		if err != nil {
			return s.invalid(err)
		}
		if key != "items" {
			var value json.RawMessage
			if err := s.decoder.Decode(&value); err != nil {
				return s.invalid(err)
			}
			fields[fmt.Sprint(key)] = value
			continue
		}
		hadItems = true
		switch opening, err := s.decoder.Token(); {
		case err != nil:
			return s.invalid(err)
		case opening == json.Delim('['):
			if err := s.items(); err != nil {
				return err
			}
		case opening != nil:
			return problem(s.position(), "items is not a list", dumpAgain)
		}
	}
	if _, err := s.decoder.Token(); err != nil {
		return s.invalid(err)
	}
	rest, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	return s.to.document(piece{at, rest}, hadItems)
}

func (s *jsonStream) items() error {
	for s.decoder.More() {
		var item json.RawMessage
		if err := s.decoder.Decode(&item); err != nil {
			return s.invalid(err)
		}
		at := s.position()
		at.Line -= bytes.Count(item, []byte("\n"))
		if err := s.to.item(piece{at, item}); err != nil {
			return err
		}
	}
	if _, err := s.decoder.Token(); err != nil {
		return s.invalid(err)
	}
	return nil
}

// yamlStream cuts documents, and the entries under a top-level `items:`, apart by their lines.
// That is sound because YAML indents all that is inside an entry further than its dash.
type yamlStream struct {
	name string
	to   sink
	// rest is the document without its items, and entry the item being read.
	rest, entry lines
	hadItems    bool
	inItems     bool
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

var (
	documentMark = regexp.MustCompile(`^(---|\.\.\.)(\s|$)`)
	itemsKey     = regexp.MustCompile(`^items:\s*(#.*)?$`)
)

func (s *yamlStream) run(r io.Reader) error {
	scanner := bufio.NewScanner(r)
	scanner.Buffer(nil, source.MaxDocumentSize)
	for number := 1; scanner.Scan(); number++ {
		if err := s.line(scanner.Bytes(), number); err != nil {
			return err
		}
	}
	if err := scanner.Err(); err != nil {
		return unreadable(s.name, err)
	}
	return s.endDocument()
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
	case indent == 0 && itemsKey.Match(line):
		// Files that were joined without --- between them give one List after another.
		if s.hadItems {
			return problem(source.Position{File: s.name, Line: number}, "a second list starts here, in the same document", "give each dump its own file, or put a line of --- between them")
		}
		s.hadItems, s.inItems = true, true
		return nil
	case !s.inItems:
	case opensEntry && (len(s.entry.text) == 0 || indent == s.dash):
		err := s.endEntry()
		s.dash = indent
		s.entry.add(line, number)
		return err
	case len(content) == 0 || content[0] == '#':
		if len(s.entry.text) > 0 {
			s.entry.add(line, number)
		}
		return nil
	case indent > 0:
		s.entry.add(line, number)
		return nil
	}
	s.inItems = false
	s.rest.add(line, number)
	return s.endEntry()
}

// parse empties l, and returns its values with the file's own line numbers.
func (s *yamlStream) parse(l *lines) (pieces []piece, err error) {
	if len(l.text) == 0 {
		return nil, nil
	}
	defer func() { l.text, l.numbers = l.text[:0], l.numbers[:0] }()
	documents, err := source.Documents(s.name, l.text)
	var problems source.Problems
	problems.Merge(source.Position{File: s.name}, err)
	for i := range problems {
		l.place(&problems[i].Position)
	}
	for _, document := range documents {
		for _, v := range source.OneOrMore(document) {
			at := v.Position
			l.place(&at)
			pieces = append(pieces, piece{at, v.JSON()})
		}
	}
	return pieces, problems.Err()
}

func (s *yamlStream) endEntry() error {
	items, err := s.parse(&s.entry)
	for i := 0; err == nil && i < len(items); i++ {
		err = s.to.item(items[i])
	}
	return err
}

func (s *yamlStream) endDocument() error {
	hadItems := s.hadItems
	s.hadItems, s.inItems = false, false
	if err := s.endEntry(); err != nil {
		return err
	}
	documents, err := s.parse(&s.rest)
	if hadItems && len(documents) == 0 {
		documents = []piece{{source.Position{File: s.name, Line: 1}, []byte("{}")}}
	}
	for i := 0; err == nil && i < len(documents); i++ {
		err = s.to.document(documents[i], hadItems)
	}
	return err
}
