package worker

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/event"
)

// stopDeadline is how long a worker may take to explain its backlog once asked to stop.
const stopDeadline = 20 * time.Second

// ErrNotServed is returned by a program that would start copies of itself without end.
var ErrNotServed = errors.New("this program cannot start a worker: call sim.ServeWorker first thing in main, or in TestMain for a test")

// Observer follows a run.
type Observer struct {
	// Record gets each record with its line of JSON, which it must not keep. An error ends the run.
	Record func(r event.Record, line []byte) error
	// Log, if set, gets the worker's logs.
	Log io.Writer
	// Abort, once closed, kills the worker without waiting for it to stop.
	Abort <-chan struct{}
}

// Run does a job in a new worker, and returns once that process and its folder are gone.
// Cancelling ctx asks the worker to stop. If it then has to be killed, Run returns ctx's error.
func Run(ctx context.Context, job Job, observer Observer) (err error) {
	if !served.Load() {
		return ErrNotServed
	}
	job.Verbose, job.Launched = observer.Log != nil, time.Now()
	request, err := json.Marshal(job)
	if err != nil {
		return fmt.Errorf("encoding the worker's job: %w", err)
	}
	dir, err := os.MkdirTemp("", dirPrefix)
	if err != nil {
		return fmt.Errorf("making a temporary folder (set TMPDIR to a writable one): %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	logs := &logTail{forward: observer.Log}
	p, err := start(dir, logs)
	if err != nil {
		return fmt.Errorf("starting the worker: %w", err)
	}
	done := make(chan struct{})
	go p.send(ctx, request, done)
	go p.enforceStop(ctx, observer.Abort, done)
	end, readErr := readRecords(p.records, observer.Record)
	close(done)
	if end != nil || readErr != nil {
		p.kill()
	}
	exitErr := errors.Join(p.cmd.Wait(), p.records.Close())

	switch {
	case readErr != nil:
		return readErr
	case end != nil && len(end.Problems) > 0:
		return end.Problems
	case end != nil && end.Error == "":
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case end != nil:
		return errors.New(end.Error)
	}
	return death(p.cmd.ProcessState, exitErr, logs)
}

type process struct {
	cmd     *exec.Cmd
	stdin   io.Writer
	records *os.File
}

func start(dir string, logs io.Writer) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, marker, dir)
	// This link still leads to our own code when the binary is rebuilt between runs.
	if _, err := os.Stat("/proc/self/exe"); err == nil {
		cmd.Path = "/proc/self/exe"
	}
	cmd.Env = append(os.Environ(), "TMPDIR="+dir)
	cmd.Stdout, cmd.Stderr = logs, logs
	// In a process group of its own, the worker does not get the terminal's Ctrl-C.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	records, childEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = childEnd.Close() }()
	cmd.ExtraFiles = []*os.File{childEnd}
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, records.Close())
	}
	return &process{cmd, stdin, records}, nil
}

// send ignores write errors: they mean that the worker has died, which its exit status tells better.
func (p *process) send(ctx context.Context, request []byte, done <-chan struct{}) {
	_, _ = p.stdin.Write(append(request, '\n'))
	select {
	case <-ctx.Done():
		_, _ = p.stdin.Write([]byte{'\n'})
	case <-done:
	}
}

func (p *process) enforceStop(ctx context.Context, abort, done <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-done:
		return
	}
	select {
	case <-abort:
	case <-time.After(stopDeadline):
	case <-done:
		return
	}
	p.kill()
}

// kill can only fail on a process that has already ended.
func (p *process) kill() { _ = p.cmd.Process.Kill() }

// readRecords returns no ending if the pipe closes before one.
func readRecords(pipe io.Reader, take func(event.Record, []byte) error) (*ending, error) {
	lines := bufio.NewReaderSize(pipe, 64<<10)
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil, nil
		}
		if err != nil {
			return nil, fmt.Errorf("reading from the worker: %w", err)
		}
		if last, ok := bytes.CutPrefix(line, []byte(endingPrefix)); ok {
			var end ending
			return &end, json.Unmarshal(last, &end)
		}
		var r event.Record
		if err := json.Unmarshal(line, &r); err != nil {
			return nil, fmt.Errorf("reading from the worker: %w", err)
		}
		if err := take(r, line); err != nil {
			return nil, err
		}
	}
}

func death(state *os.ProcessState, exitErr error, logs *logTail) error {
	if state == nil {
		return fmt.Errorf("waiting for the worker: %w", exitErr)
	}
	// etcd panics when it cannot write, and its stack would hide the cause.
	for _, full := range []syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG} {
		if strings.Contains(logs.String(), full.Error()) {
			return fmt.Errorf("the cluster cannot store its data in %s: %w; free some space there, or set TMPDIR to another folder", os.TempDir(), full)
		}
	}
	how := fmt.Sprintf("the worker process ended unexpectedly (%s)", state)
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() && status.Signal() == syscall.SIGKILL {
		how = "the worker process was killed; if nobody did that, the machine ran out of memory: try a smaller fleet, or fewer pods at once"
	}
	if tail := logs.String(); tail != "" {
		how += "\nits last log lines (--verbose shows all):\n" + tail
	}
	return errors.New(how)
}
