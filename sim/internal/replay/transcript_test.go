package replay_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/metrics"
)

// Each file holds a scenario and, below ----, what must happen. That part is worked out from
// upstream's rules and never generated, so there is no flag to rewrite it.
func TestTranscripts(t *testing.T) {
	files, err := filepath.Glob("testdata/transcripts/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			body, want, _ := strings.Cut(string(text), "----\n")
			require.Equal(t, want, transcript(play(t, "clock: virtual\n"+body)))
		})
	}
}

// transcript lists each instant's actions, then its pods by what became of them, then the totals.
func transcript(o outcome) string {
	type instant struct {
		actions []string
		pods    map[string][]string
	}
	instants := map[time.Duration]*instant{}
	at := func(when time.Duration) *instant {
		if instants[when] == nil {
			instants[when] = &instant{pods: map[string][]string{}}
		}
		return instants[when]
	}
	var backlog *event.Backlog
	for _, r := range o.records {
		switch {
		case r.Action != nil:
			at(r.At).actions = append(at(r.At).actions, r.Action.Kind+" "+r.Action.Detail)
		case r.Backlog != nil:
			backlog = r.Backlog
		case r.Checkpoint != nil:
			at(r.At).actions = append(at(r.At).actions, fmt.Sprintf("expect, with %d groups pending", len(backlog.Groups)))
		}
	}
	for _, pod := range o.pods {
		for state, when := range map[string]time.Duration{"started": pod.Started, pod.Outcome(): pod.Ended} {
			if when != metrics.Never {
				at(when).pods[state] = append(at(when).pods[state], pod.Name)
			}
		}
	}

	var text strings.Builder
	for _, when := range slices.Sorted(maps.Keys(instants)) {
		for _, action := range instants[when].actions {
			fmt.Fprintln(&text, when, action)
		}
		for _, state := range []string{"rejected", "succeeded", "failed", "evicted", "deleted", "started"} {
			if names := instants[when].pods[state]; names != nil {
				fmt.Fprintln(&text, when, state, strings.Join(slices.Sorted(slices.Values(names)), " "))
			}
		}
	}
	for _, group := range o.result.Pending {
		fmt.Fprintln(&text, "pending", group.Workload, group.Count, group.Cause)
	}
	for _, fault := range o.result.Faults {
		recovered := "never"
		if fault.RecoverySeconds != nil {
			recovered = fmt.Sprint(*fault.RecoverySeconds, "s")
		}
		fmt.Fprintf(&text, "fault %s evicted=%d recovered=%s gpuHoursLost=%g\n", fault.Kind, fault.PodsEvicted, recovered, fault.GPUHoursLost)
	}
	for _, finding := range o.result.Findings {
		fmt.Fprintln(&text, "finding", finding.Kind)
	}
	return text.String()
}
