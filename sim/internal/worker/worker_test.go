package worker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"

	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/machine"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

var mistake = source.Problems{{Position: source.Position{File: "s.yaml", Line: 3}, Cause: "cause", Fix: "fix"}}

// act plays the part that its task names.
func act(ctx context.Context, a Assignment, sink event.Sink) error {
	var part string
	if err := errors.Join(json.Unmarshal(a.Task, &part), os.WriteFile(filepath.Join(a.Dir, "data"), nil, 0o600)); err != nil {
		return err
	}
	sink(event.Record{Started: &event.Started{}})
	switch part {
	case "flood":
		var senders sync.WaitGroup
		for range 4 {
			senders.Go(func() {
				for range 5000 {
					sink(event.Record{PodRunning: &event.PodRunning{}})
				}
			})
		}
		senders.Wait()
	case "log":
		klog.Info("from klog")
		klog.InfoS("structured")
		log.Print("from log")
	case "context":
		klog.LoggerWithValues(klog.Background(), "pod", "trainer-7").Error(nil, "cannot go on")
		os.Exit(1)
	case "limit":
		return errors.New(strconv.FormatInt(debug.SetMemoryLimit(-1)>>20, 10) + " MiB")
	case "refuse":
		return mistake
	case "fail":
		return errors.New("it broke")
	case "fatal":
		klog.Fatalf("a hook failed")
	case "panic":
		panic("an invariant broke")
	case "die":
		return syscall.Kill(os.Getpid(), syscall.SIGKILL)
	case "wait":
		<-ctx.Done()
	case "hang":
		select {}
	}
	sink(event.Record{Finished: &event.Finished{Interrupted: ctx.Err() != nil, Work: &event.Work{AllocatorCalls: new(int64(0))}}})
	return nil
}

func TestMain(m *testing.M) {
	Serve(act)
	os.Exit(m.Run())
}

// play runs a part, cancels once it has started if asked to, and checks that its folder is gone.
func play(t *testing.T, part string, job Job, observer Observer, interrupt bool) (records []event.Record, err error) {
	t.Helper()
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	job.Task = json.RawMessage(strconv.Quote(part))
	observer.Record = func(r event.Record, _ []byte) error {
		if records = append(records, r); interrupt {
			cancel()
		}
		return nil
	}
	err = Run(ctx, job, observer)
	left, readErr := os.ReadDir(temp)
	require.NoError(t, readErr)
	assert.Empty(t, left)
	return records, err
}

func TestEveryRecordArrives(t *testing.T) {
	records, err := play(t, "flood", Job{}, Observer{}, false)
	require.NoError(t, err)
	require.Len(t, records, 20002)
	assert.Equal(t, new(int64(0)), records[20001].Finished.Work.AllocatorCalls, "a measured zero is not a null")
}

func TestAFailureSaysWhatHappened(t *testing.T) {
	for part, want := range map[string]string{
		"fail": "it broke", "fatal": "a hook failed", "panic": "panic: an invariant broke", "die": "ran out of memory",
	} {
		t.Run(part, func(t *testing.T) {
			_, err := play(t, part, Job{}, Observer{}, false)
			assert.ErrorContains(t, err, want)
		})
	}
	_, err := play(t, "refuse", Job{}, Observer{}, false)
	var problems source.Problems
	require.ErrorAs(t, err, &problems)
	assert.Equal(t, mistake, problems)
}

func TestStopping(t *testing.T) {
	records, err := play(t, "wait", Job{}, Observer{}, true)
	require.NoError(t, err)
	assert.True(t, records[1].Finished.Interrupted)

	abort := make(chan struct{})
	close(abort)
	_, err = play(t, "hang", Job{}, Observer{Abort: abort}, true)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestLogsAreShownWhenAsked(t *testing.T) {
	var logs bytes.Buffer
	_, err := play(t, "log", Job{}, Observer{Log: &logs}, false)
	require.NoError(t, err)
	assert.Regexp(t, `INFO.*from klog\n.*INFO.*structured\n.*INFO.*from log`, logs.String())
}

func TestErrorsLoseTheirContextOnlyInAQuietRunWithShortcuts(t *testing.T) {
	_, err := play(t, "context", Job{Shortcuts: true}, Observer{}, false)
	require.ErrorContains(t, err, "cannot go on")
	assert.NotContains(t, err.Error(), "trainer-7")

	_, err = play(t, "context", Job{}, Observer{}, false)
	assert.ErrorContains(t, err, "trainer-7")

	var logs bytes.Buffer
	_, err = play(t, "context", Job{Shortcuts: true}, Observer{Log: &logs}, false)
	require.Error(t, err)
	assert.Contains(t, logs.String(), "trainer-7")
}

func TestGCTuningIsNamedAndYieldsToTheUser(t *testing.T) {
	t.Setenv("GOMEMLIMIT", "")
	for gogc, want := range map[string][]string{"": {gcShortcut, logShortcut}, "100": {logShortcut}} {
		t.Setenv("GOGC", gogc)
		records, err := play(t, "nothing", Job{Shortcuts: true}, Observer{}, false)
		require.NoError(t, err)
		assert.Equal(t, want, records[0].Started.Shortcuts)
	}
	assert.Equal(t, []int{400, 300, 150, 75, 60}, []int{gcPercent(0), gcPercent(512 << 20), gcPercent(2 << 30), gcPercent(4 << 30), gcPercent(8 << 30)})
}

func TestTheRoomForGarbageYieldsToTheMemoryThatThereIs(t *testing.T) {
	t.Setenv("GOMEMLIMIT", "")
	t.Setenv(machine.MemoryVariable, "1160Mi")
	_, err := play(t, "limit", Job{Shortcuts: true}, Observer{}, false)
	require.EqualError(t, err, "900 MiB")
	_, err = play(t, "limit", Job{MemoryBytes: 660 << 20}, Observer{}, false)
	require.EqualError(t, err, "450 MiB", "a share of the machine")
	t.Setenv("GOMEMLIMIT", "3GiB")
	_, err = play(t, "limit", Job{Shortcuts: true}, Observer{}, false)
	require.EqualError(t, err, "3072 MiB", "the user's own limit")
}

func TestAProgramThatNeverServesStartsNoWorker(t *testing.T) {
	served.Store(false)
	defer served.Store(true)
	assert.ErrorIs(t, Run(t.Context(), Job{}, Observer{}), ErrNotServed)
}
