package importer

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// jsonStream reads JSON values that follow one another.
type jsonStream struct {
	to      sink
	text    io.Reader
	decoder *json.Decoder
	// ahead holds the text from offset on, which is where at is.
	ahead  bytes.Buffer
	offset int64
	at     source.Position
}

func newJSONStream(name string, r io.Reader, to sink) *jsonStream {
	s := &jsonStream{to: to, text: r, at: source.Position{File: name, Line: 1}}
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
			at := s.position()
			// JSON objects with --- or comments between them are YAML.
			if rest := bytes.TrimSpace(s.ahead.Bytes()); bytes.HasPrefix(rest, []byte("--")) || bytes.HasPrefix(rest, []byte("#")) {
				return (&yamlStream{name: at.File, to: s.to}).run(bufio.NewReader(io.MultiReader(&s.ahead, s.text)), at.Line)
			}
			return s.invalid(err)
		case opening == json.Delim('{'):
			err = s.object()
		case opening == json.Delim('['):
			if err = s.items(); err == nil {
				err = s.to.document(piece{Position: s.position(), json: []byte(bareList)}, true)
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
		if _, repeated := fields[fmt.Sprint(key)]; repeated || key == "items" && hadItems {
			return problem(s.position(), "duplicate key "+source.Quote(fmt.Sprint(key)), "keep one of them")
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
	return s.to.document(piece{Position: at, json: rest}, hadItems)
}

func (s *jsonStream) items() error {
	for s.decoder.More() {
		var item json.RawMessage
		if err := s.decoder.Decode(&item); err != nil {
			return s.invalid(err)
		}
		at := s.position()
		at.Line -= bytes.Count(item, []byte("\n"))
		if err := s.to.item(piece{Position: at, json: item}); err != nil {
			return err
		}
	}
	if _, err := s.decoder.Token(); err != nil {
		return s.invalid(err)
	}
	return nil
}
