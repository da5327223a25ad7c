package manifest

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// skippedKind is the kind of the note about a file that gave no objects.
const skippedKind = "skippedObject"

// Loader reads manifests. It gathers mistakes and notes instead of stopping at the first.
type Loader struct {
	// Files is nil for the machine's own.
	Files    source.Files
	Problems source.Problems
	Notes    []source.Note
	// Lenient keeps an object whose fields have mistakes, and puts those in its Mistakes.
	Lenient bool
}

// Load reads a file, or the .yaml, .yml and .json files of a folder in order of name.
// at is where the path was written.
func (l *Loader) Load(path string, at source.Position) []Object {
	entries, isFolder := l.list(path, at)
	if !isFolder {
		return l.loadFile(path, at)
	}
	var objects []Object
	var skipped []string
	for _, entry := range entries {
		name := entry.Name()
		if entry.IsDir() || name[0] == '.' || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))) {
			skipped = append(skipped, name)
			continue
		}
		objects = append(objects, l.loadFile(filepath.Join(path, name), at)...)
	}
	if len(skipped) == len(entries) {
		l.Problems.Add(at, fmt.Sprintf("the folder %s has no .yaml, .yml or .json file", path), "name the folder that holds the manifests; folders inside it are not read")
	} else if len(skipped) > 0 {
		l.note("%s: not read, because only a folder's own .yaml, .yml and .json files are: %s", path, strings.Join(skipped, ", "))
	}
	return objects
}

func (l *Loader) note(format string, args ...any) {
	l.Notes = append(l.Notes, source.Note{Kind: skippedKind, Message: fmt.Sprintf(format, args...)})
}

// list leaves a path that cannot be opened for loadFile to report.
func (l *Loader) list(path string, at source.Position) (entries []fs.DirEntry, isFolder bool) {
	file, info, err := source.Open(l.Files, path)
	if err != nil {
		return nil, false
	}
	defer func() { _ = file.Close() }()
	folder, ok := file.(fs.ReadDirFile)
	if !ok || !info.IsDir() {
		return nil, false
	}
	if entries, err = folder.ReadDir(-1); err != nil {
		l.Problems.Add(at, fmt.Sprintf("cannot list %s: %v", path, err), "check the folder's permissions")
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return cmp.Compare(a.Name(), b.Name()) })
	return entries, true
}

func (l *Loader) loadFile(path string, at source.Position) []Object {
	data, err := source.ReadDocuments(l.Files, path)
	if err != nil {
		l.Problems.Merge(at, err)
		return nil
	}
	return l.Parse(path, data)
}

// Parse reads every document of a file's contents. A syntax error costs only the document that has it.
func (l *Loader) Parse(name string, data []byte) []Object {
	documents, err := source.SoundDocuments(name, data)
	if l.Problems.Merge(source.Position{File: name}, err); err == nil && len(documents) == 0 {
		l.note("%s holds no objects", name)
	}
	var objects []Object
	for _, document := range documents {
		objects = append(objects, l.Objects(document)...)
	}
	return objects
}

// Objects reads one object, or the items of a List. It leaves out those with mistakes.
func (l *Loader) Objects(v *source.Value) []Object { return l.objects(v, "", "") }

// objects takes the apiVersion and kind that a typed list, such as a PodList, implies for its items.
func (l *Loader) objects(v *source.Value, apiVersion, kind string) []Object {
	if v.Kind != source.Map && v.Kind != source.List {
		l.Problems.Add(v.Position, "this is "+v.Describe()+", not a Kubernetes object", "write an object with apiVersion, kind and metadata")
		return nil
	}
	object := *v
	object.Key, object.Items = "", slices.Clone(v.Items)
	apiVersion, kind = implied(&object, "apiVersion", apiVersion), implied(&object, "kind", kind)
	items, isList := v.Items, v.Kind == source.List
	if strings.HasSuffix(kind, "List") && (v.Get("items") != nil || v.Get("metadata").Get("name") == nil) {
		reader := source.Reader{}
		reader.Mapping(&object, "a "+kind, "items", "apiVersion", "kind", "metadata")
		items, isList = reader.List(v.Get("items")), true
		l.Problems = append(l.Problems, reader.Problems...)
		if kind = strings.TrimSuffix(kind, "List"); kind == "" {
			apiVersion = ""
		}
	}
	if !isList {
		return l.object(&object, apiVersion, kind)
	}
	var objects []Object
	for _, item := range items {
		objects = append(objects, l.objects(item, apiVersion, kind)...)
	}
	return objects
}

// implied returns the object's value for the key, after adding the fallback if it has none.
func implied(object *source.Value, key, fallback string) string {
	if object.Kind == source.Map && object.Get(key) == nil && fallback != "" {
		object.Items = slices.DeleteFunc(object.Items, func(field *source.Value) bool { return field.Key == key })
		object.Items = append(object.Items, &source.Value{Position: object.Position, Key: key, Kind: source.String, Text: fallback})
	}
	return object.Get(key).Scalar()
}

func (l *Loader) object(v *source.Value, apiVersion, kind string) []Object {
	metadata, before := v.Get("metadata"), len(l.Problems)
	switch {
	case apiVersion == "" || kind == "":
		l.Problems.Add(v.Position, "this object lacks its apiVersion or kind", "add them, as in apiVersion: v1 and kind: Namespace")
		return nil
	case kind == "Kustomization" || strings.HasPrefix(apiVersion, "fleetsim/"):
		l.Problems.Add(v.Position, fmt.Sprintf("a %s is not an object that a cluster stores", kind), "keep it out of the manifests; for a Kustomization, list the output of kubectl kustomize")
		return nil
	case metadata.Get("name").Scalar() == "" && metadata.Get("generateName").Scalar() == "":
		l.Problems.Add(cmp.Or(metadata, v).Position, fmt.Sprintf("this %s has no name", kind), "add metadata: {name: ...}")
	}
	object := Object{
		Position: v.Position, APIVersion: apiVersion, Kind: kind,
		Namespace: metadata.Get("namespace").Scalar(), Name: metadata.Get("name").Scalar(),
	}
	if checkObject(v, object.GroupVersionKind(), &l.Problems); len(l.Problems) > before {
		if !l.Lenient {
			return nil
		}
		object.Mistakes, l.Problems = slices.Clone(l.Problems[before:]), l.Problems[:before]
	}
	object.JSON, object.Outline = v.JSON(), v.Outline()
	return []Object{object}
}
