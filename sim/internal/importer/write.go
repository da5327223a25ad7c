package importer

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetsim/fleetsim/sim/internal/importer/snapshot"
	"github.com/fleetsim/fleetsim/sim/internal/report"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

//go:embed scenario.yaml
var scenarioTemplate string

const (
	scenarioFile = "scenario.yaml"
	clusterDir   = "cluster"
	// fileSize is where a kind goes on in another file, well within what a run will read.
	fileSize = 8 << 20
)

// folder is where an import goes.
type folder struct {
	path string
	// earlier is the index of an import that is there already, or nil.
	earlier *snapshot.Index
	// edited says that the scenario of that import has been changed.
	edited bool
}

func (f *folder) scenarioPath() string { return filepath.Join(f.path, scenarioFile) }

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// readIndex returns nil for a folder that no import wrote.
func readIndex(dir string) *snapshot.Index {
	var index snapshot.Index
	data, err := source.ReadFile(nil, filepath.Join(dir, snapshot.IndexFile))
	if err != nil || json.Unmarshal(data, &index) != nil || index.Format < 1 || index.ScenarioSHA256 == "" {
		return nil
	}
	return &index
}

// isSnapshot is true of an import's folder.
func isSnapshot(dir string) bool { return readIndex(filepath.Join(dir, clusterDir)) != nil }

// matches is false for a link too, since an import writes none.
func matches(path, sum string) bool {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	data, err := source.ReadFile(nil, path)
	return err == nil && digest(data) == sum
}

// inspectFolder refuses a folder in which an import would replace anything but its own work.
func inspectFolder(path string) (*folder, error) {
	objects := filepath.Join(path, clusterDir)
	f := &folder{path: path, earlier: readIndex(objects)}
	var problems source.Problems
	refuse := func(path, why string) {
		problems.Add(source.Position{File: "--out"}, fmt.Sprintf("will not replace %s: %s", path, why), "move it away, or name another folder")
	}
	const foreign = "no import wrote it"
	switch _, err := os.Lstat(f.scenarioPath()); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, f.unwritable(err)
	case f.earlier == nil:
		refuse(f.scenarioPath(), foreign)
	default:
		f.edited = !matches(f.scenarioPath(), f.earlier.ScenarioSHA256)
	}
	switch info, err := os.Lstat(objects); {
	case err != nil:
		return f, problems.Err()
	case !info.IsDir() || f.earlier == nil:
		refuse(objects, foreign)
		return f, problems.Err()
	case f.earlier.Format > snapshot.Format:
		refuse(objects, "a later release wrote it")
	}
	entries, err := os.ReadDir(objects)
	if err != nil {
		return nil, f.unwritable(err)
	}
	for _, entry := range entries {
		inner := filepath.Join(objects, entry.Name())
		switch i := slices.IndexFunc(f.earlier.Files, func(file snapshot.File) bool { return file.Name == entry.Name() }); {
		case entry.Name() == snapshot.IndexFile:
		case i < 0:
			refuse(inner, foreign)
		case !matches(inner, f.earlier.Files[i].SHA256):
			refuse(inner, "it has been edited since it was imported")
		}
	}
	return f, problems.Err()
}

func (f *folder) unwritable(err error) error {
	return problem(source.Position{File: "--out"}, fmt.Sprintf("cannot write into %s: %v", f.path, err), "name a folder that you can write to")
}

// probe finds an unwritable place before a dump is read. It makes no folder, since the dump may yet be refused.
func (f *folder) probe() error {
	dir := filepath.Clean(f.path)
	for _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir); _, err = os.Lstat(dir) {
		dir = filepath.Dir(dir)
	}
	if err := report.Prepare(dir); err != nil {
		return f.unwritable(err)
	}
	return nil
}

// write makes the files aside and then moves them in, so that a failure leaves an earlier import whole.
func (f *folder) write(ctx context.Context, c *cluster, findings []snapshot.Finding) (err error) {
	if err := os.MkdirAll(f.path, 0o777); err != nil {
		return f.unwritable(err)
	}
	aside, err := os.MkdirTemp(f.path, ".import")
	if err != nil {
		return f.unwritable(err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(aside)) }()
	scenario := []byte(strings.Replace(scenarioTemplate, "FORMAT", strconv.Itoa(snapshot.Format), 1))
	index := &snapshot.Index{Format: snapshot.Format, ScenarioSHA256: digest(scenario), Cards: c.cards(), Findings: findings}
	err = cmp.Or(c.writeObjects(filepath.Join(aside, clusterDir), index), os.WriteFile(filepath.Join(aside, scenarioFile), scenario, 0o666), ctx.Err())
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("writing into %s: %w", f.path, failed.Err)
	} else if err != nil {
		return err
	}
	// Reading a dump can take minutes.
	now, err := inspectFolder(f.path)
	if err != nil {
		return err
	}
	objects, old := filepath.Join(f.path, clusterDir), filepath.Join(aside, "old")
	if now.earlier != nil {
		if err := os.Rename(objects, old); err != nil {
			return err
		}
	}
	if err := os.Rename(filepath.Join(aside, clusterDir), objects); err != nil {
		if now.earlier != nil {
			err = errors.Join(err, os.Rename(old, objects))
		}
		return err
	}
	if now.edited {
		return nil
	}
	return os.Rename(filepath.Join(aside, scenarioFile), f.scenarioPath())
}

func (c *cluster) writeObjects(dir string, index *snapshot.Index) error {
	if err := os.Mkdir(dir, 0o777); err != nil {
		return err
	}
	for _, k := range kinds {
		for part, objects := 1, c.sorted(k.Kind); len(objects) > 0; part++ {
			data, taken, err := k.encodeList(objects)
			if err != nil {
				return err
			}
			objects = objects[taken:]
			file := snapshot.File{Name: fmt.Sprintf("%s-%d.json", strings.ToLower(k.Kind), part), SHA256: digest(data)}
			if err := os.WriteFile(filepath.Join(dir, file.Name), data, 0o666); err != nil {
				return err
			}
			index.Files = append(index.Files, file)
		}
	}
	data, err := json.MarshalIndent(index, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, snapshot.IndexFile), append(data, '\n'), 0o666)
}

// encodeList takes as many objects as fill a file.
func (k kind) encodeList(objects []object) (data []byte, taken int, err error) {
	list := bytes.NewBufferString(`{"apiVersion":"v1","kind":"List","items":[` + "\n")
	encoder := json.NewEncoder(list)
	encoder.SetEscapeHTML(false)
	for ; taken < len(objects) && list.Len() < fileSize; taken++ {
		if taken > 0 {
			list.WriteByte(',')
		}
		o := objects[taken]
		forgetIdentity(o)
		o.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind)
		if err := encoder.Encode(o); err != nil {
			return nil, 0, err
		}
	}
	list.WriteString("]}\n")
	return list.Bytes(), taken, nil
}
