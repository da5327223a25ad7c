package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOneInterruptEndsACommandThatWaitsForItsInput(t *testing.T) {
	for command, flags := range map[string][]string{
		"run": nil, "validate": nil, "plan": nil, "check": nil, "compare": {"quickstart"},
		"import": {"--out", filepath.Join(t.TempDir(), "out")}, "up": {"--kubeconfig", filepath.Join(t.TempDir(), "config")},
	} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			pipe := filepath.Join(t.TempDir(), "pipe.yaml")
			require.NoError(t, syscall.Mkfifo(pipe, 0o600))
			i := start(t, append([]string{command, pipe}, flags...)...)
			// This returns once the command has opened the other end.
			writer, err := os.OpenFile(pipe, os.O_WRONLY, 0)
			require.NoError(t, err)
			require.NoError(t, i.cmd.Process.Signal(os.Interrupt))
			assert.Contains(t, i.exits(exitInterrupted).stderr.String(), "fleetsim: interrupted")
			require.NoError(t, writer.Close())
		})
	}
}

func TestAnInterruptedCommandWithNoAnswerKeepsEarlierResults(t *testing.T) {
	slow := scenarioFile(t, endless+"expect: [pods.pending == 0]\nplan: {vary: {l4: {max: 100}}}\n")
	// Enough that the check is still at work when the signal comes.
	var many strings.Builder
	for n := range 10_000 {
		fmt.Fprintf(&many, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}}\n", n)
	}
	for command, c := range map[string]struct {
		args []string
		file string
	}{
		"plan":    {[]string{slow}, "result.json"},
		"compare": {[]string{slow, slow}, "comparison.json"},
		"check":   {[]string{write(t, "many.yaml", many.String())}, "check.json"},
	} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			earlier := write(t, c.file, "earlier")
			i := start(t, append([]string{command, "--verbose", "--out", filepath.Dir(earlier)}, c.args...)...)
			i.await("INFO")
			worker := i.worker()
			require.NoError(t, i.cmd.Process.Signal(os.Interrupt))
			assert.Contains(t, i.exits(exitInterrupted).stderr.String(), "fleetsim: interrupted")
			assert.False(t, alive(worker))
			assert.Equal(t, "earlier", read(t, earlier))
		})
	}
}

func TestAnUnwritableFolderIsFoundBeforeAnyWork(t *testing.T) {
	out := filepath.Join(write(t, "file", ""), "out")
	for _, args := range [][]string{
		{"plan", "slicing-savings"}, {"compare", "quickstart", "quickstart"}, {"check", "-"}, {"import", "-"},
		{"up", "--kubeconfig", filepath.Join(t.TempDir(), "config")},
	} {
		t.Run(args[0], func(t *testing.T) {
			assert.Regexp(t, `^--out: cannot write`, start(t, append(args, "--out", out)...).exits(exitBadInput).stderr.String())
		})
	}
}
