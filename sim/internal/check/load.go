package check

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetsim/fleetsim/fixtures"
	"github.com/fleetsim/fleetsim/sim/internal/check/trial"
	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/verdict"
)

const (
	stdinName = "stdin"
	// libraryPrefix opens the file name of a shipped policy.
	libraryPrefix = "library/"
	// wholeLibrary names all shipped policies.
	wholeLibrary = "library"
)

// input is all that was read. Text that is no object is a finding, and a path that is no file is bad usage.
type input struct {
	stdin      io.Reader
	objects    []trial.Input
	unreadable []verdict.Object
	problems   source.Problems
	read       map[string]bool
}

func load(o Options) (*input, error) {
	in := &input{stdin: o.Stdin, read: map[string]bool{}}
	// Policies go first, so that one in a folder of manifests still counts as under test.
	for _, path := range o.Policies {
		before := len(in.objects) + len(in.unreadable) + len(in.problems)
		again := in.read[identity(path)] || in.read[libraryPrefix+path+".yaml"]
		if in.policy(path); !again && before == len(in.objects)+len(in.unreadable)+len(in.problems) {
			in.problems.Add(source.Position{File: "--policy"}, path+" adds no objects", "name a file with a policy and its binding")
		}
	}
	policies := len(in.objects)
	for _, path := range o.Paths {
		in.path(path, false)
	}
	if len(in.problems)+len(in.objects)+len(in.unreadable) == 0 || policies == len(in.objects) && len(in.problems)+len(in.unreadable) == 0 && slices.Contains(o.Paths, "-") {
		in.problems.Add(source.Position{File: strings.Join(o.Paths, ", ")}, "there are no objects to check", "name files or folders of manifests; after a pipe, see whether the command before it failed")
	}
	return in, in.problems.Err()
}

// policy reads a file or folder or, if there is none of that name, from the library.
func (in *input) policy(path string) {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || path == "-" || strings.ContainsAny(path, "./") {
		in.path(path, true)
		return
	}
	names := fixtures.PolicyNames()
	if !slices.Contains(names, path) && path != wholeLibrary {
		in.problems.Add(source.Position{File: "--policy"}, "there is no file or shipped policy called "+source.Quote(path), source.Suggest(path, append(names, wholeLibrary)))
	}
	for _, name := range names {
		if file := libraryPrefix + name + ".yaml"; (path == name || path == wholeLibrary) && !in.read[file] {
			in.read[file] = true
			text, _ := fixtures.Policy(name)
			in.parse(file, text, true)
		}
	}
}

func (in *input) path(path string, underTest bool) {
	if path == "-" {
		in.readStdin(underTest)
		return
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		in.file(path, underTest)
		return
	}
	found := false
	// The separator makes WalkDir follow a link to the folder itself.
	err := filepath.WalkDir(path+string(filepath.Separator), func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case filepath.Clean(name) == filepath.Clean(path):
		case strings.HasPrefix(entry.Name(), ".") && entry.IsDir():
			return filepath.SkipDir
		case !strings.HasPrefix(entry.Name(), ".") && !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
			found = true
			in.file(name, underTest)
		}
		return nil
	})
	if err != nil {
		in.problems.Add(source.Position{File: path}, err.Error(), "check the folder's permissions")
	} else if !found {
		in.problems.Add(source.Position{File: path}, "the folder has no .yaml, .yml or .json file", "name the folder that holds the manifests")
	}
}

func identity(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		return absolute
	}
	return path
}

func (in *input) file(path string, underTest bool) {
	if in.read[identity(path)] {
		return
	}
	in.read[identity(path)] = true
	data, err := source.ReadDocuments(nil, path)
	if problem, ok := errors.AsType[source.Problem](err); ok && strings.HasSuffix(problem.Cause, "does not exist") {
		problem.Fix = "check the path"
		err = problem
	}
	if in.problems.Merge(source.Position{}, err); err == nil {
		in.parse(path, data, underTest)
	}
}

func (in *input) readStdin(underTest bool) {
	at := source.Position{File: stdinName}
	if in.stdin == nil {
		in.problems.Add(at, "it can be read only once", "name - once, and the rest as files")
		return
	}
	data, err := io.ReadAll(io.LimitReader(in.stdin, source.MaxDocumentSize+1))
	if in.stdin = nil; err != nil {
		in.problems.Add(at, fmt.Sprintf("it cannot be read: %v", err), "name a file instead")
		return
	}
	in.parse(stdinName, data, underTest)
}

func (in *input) parse(name string, data []byte, underTest bool) {
	loader := manifest.Loader{Lenient: true}
	for _, object := range loader.Parse(name, data) {
		in.objects = append(in.objects, trial.Input{Object: object, UnderTest: underTest})
	}
	for _, problem := range loader.Problems {
		line := max(1, problem.Line)
		in.unreadable = append(in.unreadable, verdict.Object{File: name, Line: line, Findings: []verdict.Finding{{
			Severity: verdict.Error, File: name, Line: line, Rule: verdict.RuleUnreadable, Message: problem.Cause, Fix: problem.Fix,
		}}})
	}
}
