package kubeconfig

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

func written(t *testing.T) (string, *File) {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	file, err := Write(path, &rest.Config{Host: "https://127.0.0.1:1", BearerToken: "token"})
	require.NoError(t, err)
	return path, file
}

func TestAFileIsClearedOnlyOnceItsClusterHasGone(t *testing.T) {
	path, file := written(t)
	assert.ErrorIs(t, Clear(path), ErrInUse)
	require.NoError(t, file.held.Close())
	assert.NoError(t, Clear(path))
	left, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestAFileThatWasChangedIsKept(t *testing.T) {
	path, file := written(t)
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, append(content, "# mine\n"...), 0o600))
	assert.NoError(t, file.Remove())
	assert.ErrorIs(t, Clear(path), ErrForeign)
	_, err = Write(path, &rest.Config{})
	assert.ErrorIs(t, err, ErrForeign)
	kept, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Contains(t, string(kept), "# mine")
}

func TestLinksLeadNowhere(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	link := filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(home, link))
	assert.ErrorIs(t, Clear(filepath.Join(link, ".kube", "config")), ErrDefault)
	assert.ErrorIs(t, Clear(link), ErrForeign)
}
