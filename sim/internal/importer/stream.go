package importer

import (
	"bufio"
	"errors"
	"io"
	"reflect"
	"regexp"

	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

const dumpAgain = "make the dump again with kubectl get -o json or -o yaml, and keep kubectl's messages out of it"

// piece is one object of a dump, as JSON.
type piece struct {
	source.Position
	json []byte
	// written is the object as YAML had it, with the file's own lines. For JSON it is nil, and json has the line breaks.
	written *source.Value
}

// wrongTypes places the fields that keep a piece from being decoded into the Go type.
func (p piece) wrongTypes(owner string, goType reflect.Type) source.Problems {
	if p.written != nil {
		return manifest.WrongTypes(p.written, owner, goType)
	}
	documents, _ := source.Documents(p.File, p.json)
	if len(documents) != 1 {
		return nil
	}
	problems := manifest.WrongTypes(documents[0], owner, goType)
	for i := range problems {
		problems[i].Line += p.Line - 1
	}
	return problems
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
	text := bufio.NewReaderSize(source.TextStream(r), 1<<16)
	opening, err := text.Peek(512)
	if err != nil && !errors.Is(err, io.EOF) {
		return unreadable(name, err)
	}
	if opensAsJSON.Match(opening) {
		return newJSONStream(name, text, to).run()
	}
	return (&yamlStream{name: name, to: to}).run(text, 1)
}

func problem(at source.Position, cause, fix string) error {
	return source.Problems{{Position: at, Cause: cause, Fix: fix}}
}

func unreadable(name string, err error) error {
	return problem(source.Position{File: name}, "cannot read it: "+err.Error(), "check the path and its permissions")
}
