package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// fillDisk makes a process's writes to files fail past that size, as on a full disk, and needs no privilege.
func fillDisk(t *testing.T, pid int, size uint64) {
	t.Helper()
	require.NoError(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: size}, nil))
}

func TestAFullTemporaryFolderIsNamed(t *testing.T) {
	t.Parallel()
	// The command waits for its scenario, so that the worker inherits the limit.
	pipe := filepath.Join(t.TempDir(), "pipe.yaml")
	require.NoError(t, unix.Mkfifo(pipe, 0o600))
	i := start(t, "run", pipe)
	fillDisk(t, i.cmd.Process.Pid, 64<<10)
	require.NoError(t, os.WriteFile(pipe, []byte(read(t, scenarioFile(t, ""))), 0o600))
	stderr := i.exits(exitBroken).stderr.String()
	assert.Contains(t, stderr, "cannot store its data in "+i.temp+": file too large; free some space there, or set TMPDIR")
	assert.NotContains(t, stderr, "goroutine")
}

func TestAFullOutputFolderKeepsEarlierResultsAndStillPrintsTheNewOne(t *testing.T) {
	t.Parallel()
	earlier := write(t, "result.json", "earlier")
	out := filepath.Dir(earlier)
	i := start(t, "run", scenarioFile(t, endless), "--out", out, "--json")
	i.await("replaying")
	worker := i.worker()
	fillDisk(t, i.cmd.Process.Pid, 100)
	require.NoError(t, i.cmd.Process.Signal(os.Interrupt))
	assert.Contains(t, i.exits(exitBroken).stderr.String(), "writing "+filepath.Join(out, "report.html")+": file too large")
	assert.Equal(t, 1, i.result().Fleet.Nodes)
	assert.False(t, alive(worker))
	assert.Equal(t, []string{"result.json"}, filesIn(t, out))
	assert.Equal(t, "earlier", read(t, earlier))
}
