package report

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
)

// File is an output file, and the function that writes it.
type File struct {
	Name  string
	Write func(io.Writer) error
}

// Prepare makes dir if need be, and finds out now whether files of these names could be written there later.
func Prepare(dir string, names ...string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return reason(err)
	}
	for _, name := range names {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf("%s is there already, and is not a regular file", name)
		}
	}
	// A full disk still takes an empty file.
	probe, err := stage(dir, File{"probe", func(w io.Writer) error {
		_, err := w.Write(make([]byte, 4096))
		return err
	}})
	if err != nil {
		return reason(err)
	}
	return os.Remove(probe)
}

// reason drops the name of a temporary file, which would mean nothing to the user.
func reason(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}

// Publish writes files into dir. None replaces an earlier file until all have been written whole.
func Publish(dir string, files ...File) error {
	var staged []string
	defer func() {
		for _, path := range staged {
			_ = os.Remove(path)
		}
	}()
	for _, f := range files {
		path, err := stage(dir, f)
		if err != nil {
			return fmt.Errorf("writing %s: %w", filepath.Join(dir, f.Name), reason(err))
		}
		staged = append(staged, path)
	}
	for i, f := range files {
		if err := os.Rename(staged[i], filepath.Join(dir, f.Name)); err != nil {
			return err
		}
	}
	return nil
}

func draftOf(path string) string {
	return filepath.Join(filepath.Dir(path), fmt.Sprintf(".%s.%x", filepath.Base(path), rand.Uint64()))
}

// Drafts holds, by destination, the files that another process writes.
type Drafts map[string]string

// Add returns the path to write in place of destination.
func (d Drafts) Add(destination string) string {
	d[destination] = draftOf(destination)
	return d[destination]
}

// Publish moves into place the drafts that were written.
func (d Drafts) Publish() error {
	for destination, draft := range d {
		if err := os.Rename(draft, destination); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// Discard removes the drafts that were not published.
func (d Drafts) Discard() {
	for _, draft := range d {
		_ = os.Remove(draft)
	}
}

func stage(dir string, f File) (string, error) {
	// os.CreateTemp would ignore the umask, and make files that only their owner can read.
	path := draftOf(filepath.Join(dir, f.Name))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return "", err
	}
	buffered := bufio.NewWriter(file)
	if err = f.Write(buffered); err == nil {
		err = buffered.Flush()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(path)
		return "", err
	}
	return path, nil
}
