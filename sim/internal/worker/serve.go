package worker

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// Assignment is a Job as its Handler sees it.
type Assignment struct {
	Task json.RawMessage
	// Dir is a private folder, removed after the run.
	Dir      string
	Logger   *zap.Logger
	Launched time.Time
}

// Handler does a worker's work. Its context is cancelled to ask for a stop.
type Handler func(context.Context, Assignment, event.Sink) error

// served shows that a copy of this binary would turn into a worker, and not start workers of its own.
var served atomic.Bool

// Serve returns at once, unless this process was started as a worker: then it works and exits.
func Serve(handle Handler) {
	served.Store(true)
	if len(os.Args) != 3 || os.Args[1] != marker {
		return
	}
	dir := os.Args[2]
	records := os.NewFile(recordsFD, "records")
	if info, err := records.Stat(); err != nil || info.Mode()&os.ModeNamedPipe == 0 || !strings.HasPrefix(filepath.Base(dir), dirPrefix) {
		fmt.Fprintln(os.Stderr, marker, "is for fleetsim's own use")
		os.Exit(2)
	}
	// Logging to a dead parent would otherwise end the process before it has cleaned up.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)

	stdin := bufio.NewReader(os.Stdin)
	line, err := stdin.ReadBytes('\n')
	if err != nil {
		abandon(dir)
	}
	go func() {
		for {
			if _, err := stdin.ReadByte(); err != nil {
				abandon(dir)
			}
			stop()
		}
	}()

	out := newOutbox(records)
	var end ending
	if err := work(ctx, line, dir, handle, out); err != nil {
		if end.Problems, _ = errors.AsType[source.Problems](err); len(end.Problems) == 0 {
			end.Error = err.Error()
		}
	}
	out.close(end)
	// The parent kills this process and then removes the folder. Should it die first, abandon does.
	select {}
}

// abandon ends a worker that has lost its parent. The cluster may still be creating files, hence the retries.
func abandon(dir string) {
	for range 10 {
		if os.RemoveAll(dir) == nil {
			break
		}
	}
	os.Exit(1)
}

func work(ctx context.Context, line []byte, dir string, handle Handler, out *outbox) error {
	var job Job
	if err := json.Unmarshal(line, &job); err != nil {
		return fmt.Errorf("reading the worker's job: %w", err)
	}
	logger := routeLogs(job.Verbose)
	memoryBytes, err := limitMemory(job.MemoryBytes)
	if err != nil {
		return err
	}
	var shortcuts []string
	if job.Shortcuts && tuneGC(memoryBytes) {
		shortcuts = append(shortcuts, gcShortcut)
	}
	if job.Shortcuts && !job.Verbose {
		dropLogContext()
		shortcuts = append(shortcuts, logShortcut)
	}
	var profiling *profiler
	if job.Profiles != nil {
		if profiling, err = startProfiler(*job.Profiles); err != nil {
			return err
		}
	}
	err = handle(ctx, Assignment{job.Task, dir, logger, job.Launched}, func(r event.Record) {
		if r.Started != nil && len(shortcuts) > 0 {
			started := *r.Started
			started.Shortcuts = slices.Concat(started.Shortcuts, shortcuts)
			r.Started = &started
		}
		if r.Started != nil && profiling != nil {
			// write reports a failure.
			_ = profiling.endLaunch()
		}
		out.put(r)
	})
	if err != nil || profiling == nil {
		return err
	}
	return profiling.write()
}
