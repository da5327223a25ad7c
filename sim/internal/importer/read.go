package importer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// Stdin is the name of the dump that is read from standard input.
const Stdin = "-"

// reader fills a cluster from dumps.
type reader struct {
	ctx context.Context
	*cluster
	// untyped holds the items of a list such as a PodList, which leave their kind to the list.
	untyped []piece
}

func (r *reader) dump(path string, stdin io.Reader) error {
	if path == Stdin && stdin != nil {
		return stream("stdin", stdin, r)
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return problem(source.Position{File: path}, "there is no such file or folder", "name what kubectl wrote, or - for standard input")
	case err != nil:
		return unreadable(path, err)
	case !info.IsDir():
		return r.file(path)
	}
	// The final separator has a link to a folder followed.
	return filepath.WalkDir(path+string(filepath.Separator), func(inner string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return unreadable(inner, err)
		case entry.IsDir() && isSnapshot(inner):
			r.note(skipped, "folders left out, because an import wrote them", inner)
			return filepath.SkipDir
		case entry.IsDir():
			return nil
		case !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(inner))):
			r.note(skipped, "files left out, because only .yaml, .yml and .json files are read from a folder", inner)
			return nil
		}
		return r.file(inner)
	})
}

func (r *reader) file(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return unreadable(path, err)
	}
	return errors.Join(stream(path, file, r), file.Close())
}

// header is what every object and list has.
type header struct {
	metav1.TypeMeta
	Metadata struct{ Name, Namespace string }
	Items    []json.RawMessage
}

func headerOf(p piece) (h header, err error) {
	if json.Unmarshal(p.json, &h) != nil {
		return h, problem(p.Position, "this is not a Kubernetes object", dumpAgain)
	}
	return h, nil
}

func (r *reader) item(p piece) error {
	h, err := headerOf(p)
	switch {
	case err != nil:
		return err
	case h.Kind == "":
		r.untyped = append(r.untyped, p)
		return nil
	}
	return r.object(p, h)
}

func (r *reader) document(p piece, hadItems bool) error {
	h, err := headerOf(p)
	switch {
	case err != nil:
		return err
	case hadItems && h.Kind == "":
		// kubectl writes the kind after the items, and YAML has no other sign of an end.
		return problem(p.Position, "this list has no kind, so the dump was probably cut short", dumpAgain)
	}
	return r.object(p, h)
}

func (r *reader) object(p piece, h header) error {
	if err := r.ctx.Err(); err != nil {
		return err
	}
	if itemKind, isList := strings.CutSuffix(h.Kind, "List"); isList && h.Metadata.Name == "" {
		return r.list(p, h, itemKind)
	}
	if h.APIVersion == "" || h.Kind == "" {
		return problem(p.Position, "this object lacks its apiVersion or kind", dumpAgain)
	}
	r.read++
	return r.add(p, h)
}

// list takes whatever items of a list have not been taken yet.
func (r *reader) list(p piece, list header, itemKind string) error {
	items := r.untyped
	r.untyped = nil
	for _, item := range list.Items {
		items = append(items, piece{Position: p.Position, json: item})
	}
	for _, item := range items {
		h, err := headerOf(item)
		if err != nil {
			return err
		}
		if h.Kind == "" {
			h.APIVersion, h.Kind = list.APIVersion, itemKind
		}
		if err := r.object(item, h); err != nil {
			return err
		}
	}
	return nil
}

func (h header) id() string {
	if h.Metadata.Namespace == "" {
		return h.Metadata.Name
	}
	return fmt.Sprintf("%s/%s", h.Metadata.Namespace, h.Metadata.Name)
}
