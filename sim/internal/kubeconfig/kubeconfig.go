// Package kubeconfig writes the kubeconfig of a running cluster, and never touches any other file.
//
// A file is ours if its first line holds the checksum of the rest, and in use while it is locked.
package kubeconfig

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// name is that of the cluster, the user and the context.
const name = "fleetsim"

// The reasons not to write to a path.
var (
	ErrDefault = errors.New("it is your default kubeconfig")
	ErrForeign = errors.New("it exists, and fleetsim did not write it or it has been changed since")
	ErrInUse   = errors.New("it belongs to a cluster that is still up")
)

// Clear makes way for Write, by removing what a cluster that was killed has left at the path.
func Clear(path string) error {
	if isDefault(path) {
		return ErrDefault
	}
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return ErrForeign
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if !unchanged(file) {
		return ErrForeign
	}
	if errors.Is(lock(file), syscall.EWOULDBLOCK) {
		return ErrInUse
	}
	return os.Remove(path)
}

func isDefault(path string) bool {
	home, err := os.UserHomeDir()
	return err == nil && resolve(path) == resolve(filepath.Join(home, clientcmd.RecommendedHomeDir, clientcmd.RecommendedFileName))
}

// resolve follows the links in as much of the path as exists.
func resolve(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}

func lock(file *os.File) error { return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) }

func heading(body []byte) []byte {
	return fmt.Appendf(nil, "# Written by `fleetsim up`, which removes it again unless it is changed. sha256:%x", sha256.Sum256(body))
}

func unchanged(file *os.File) bool {
	const longest = 1 << 16
	content, err := io.ReadAll(io.NewSectionReader(file, 0, longest))
	first, body, _ := bytes.Cut(content, []byte("\n"))
	return err == nil && bytes.Equal(first, heading(body))
}

// File is a kubeconfig that this process wrote.
type File struct {
	path string
	held *os.File
}

// Write makes the file appear whole, with mode 0600. It fails with ErrForeign if the path has been taken.
func Write(path string, config *rest.Config) (_ *File, err error) {
	body, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	if err != nil {
		return nil, err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".kubeconfig-")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err = errors.Join(err, os.Remove(draft.Name())); err != nil {
			_ = draft.Close()
		}
	}()
	_ = lock(draft) // A file system without locks only loses ErrInUse.
	if _, err := fmt.Fprintf(draft, "%s\n%s", heading(body), body); err != nil {
		return nil, err
	}
	// Unlike a rename, a link never replaces anything.
	if err := os.Link(draft.Name(), path); errors.Is(err, fs.ErrExist) {
		return nil, ErrForeign
	} else if err != nil {
		return nil, err
	}
	return &File{path, draft}, nil
}

// Remove deletes the file, unless it has been changed or replaced.
func (f *File) Remove() error {
	written, err := f.held.Stat()
	if present, statErr := os.Lstat(f.path); err == nil && statErr == nil && os.SameFile(written, present) && unchanged(f.held) {
		err = os.Remove(f.path)
	}
	return errors.Join(err, f.held.Close())
}
