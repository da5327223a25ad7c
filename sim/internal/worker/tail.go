package worker

import (
	"bytes"
	"io"
	"strings"
)

const (
	tailLines      = 10
	crashLines     = 20
	maxTailLineLen = 500
)

// logTail keeps the end of a worker's logs. Of a Go crash it keeps the beginning,
// since the end is the stacks of goroutines that had no part in it.
type logTail struct {
	forward io.Writer
	partial []byte
	lines   []string
	crash   []string
}

func (t *logTail) Write(p []byte) (int, error) {
	if t.forward != nil {
		// Losing the user's view of the logs is no reason to fail the run.
		_, _ = t.forward.Write(p)
	}
	for piece := range bytes.Lines(p) {
		t.partial = append(t.partial, piece[:min(len(piece), maxTailLineLen-len(t.partial))]...)
		if bytes.HasSuffix(piece, []byte("\n")) {
			t.endLine()
		}
	}
	return len(p), nil
}

func (t *logTail) endLine() {
	line := strings.TrimRight(string(t.partial), "\n")
	t.partial = t.partial[:0]
	crashed := len(t.crash) > 0 || strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") || strings.HasPrefix(line, "goroutine ")
	switch {
	case line == "":
	case !crashed:
		t.lines = append(t.lines[max(0, len(t.lines)-tailLines+1):], "  "+line)
	case len(t.crash) < crashLines:
		t.crash = append(t.crash, "  "+line)
	}
}

// String must not be called until the worker has been waited for.
func (t *logTail) String() string {
	t.endLine()
	return strings.Join(append(t.lines, t.crash...), "\n")
}
