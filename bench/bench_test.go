package main

import (
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestVerdicts(t *testing.T) {
	for name, test := range map[string]struct {
		row    row
		judged bool
		want   string
	}{
		"a ratio on its target meets it":             {row{value: 5, target: atLeast(5)}, true, "met"},
		"a ratio that only rounds to it misses":      {row{value: 4.999, target: atLeast(5)}, true, "**missed**"},
		"a figure over its limit misses":             {row{value: 6.1, target: atMost(6)}, true, "**missed**"},
		"a figure that was not measured never meets": {row{value: math.NaN(), target: atMost(6)}, true, "not measured"},
		"a scaled run is not judged":                 {row{value: 9, target: atLeast(5)}, false, "not judged"},
	} {
		t.Run(name, func(t *testing.T) {
			_, _, verdict := test.row.cells(test.judged)
			assert.Equal(t, test.want, verdict)
		})
	}
}

func TestWorkloadSpeedsRunFromFirstSubmissionToLastStart(t *testing.T) {
	log := filepath.Join(t.TempDir(), "events.jsonl")
	require.NoError(t, os.WriteFile(log, []byte(`
{"atNanos":0,"podSubmitted":{"pod":1,"workload":"fill"}}
{"atNanos":2000000000,"podRunning":{"pod":1}}
{"atNanos":5000000000,"podSubmitted":{"pod":2,"workload":"churn"}}
{"atNanos":5100000000,"podSubmitted":{"pod":3,"workload":"churn"}}
{"atNanos":5200000000,"podRunning":{"pod":3}}
{"atNanos":5500000000,"podRunning":{"pod":2}}
`), 0o600))
	speeds, err := workloadSpeeds(log)
	require.NoError(t, err)
	assert.Equal(t, map[string]float64{"fill": 0.5, "churn": 4}, speeds)
}

func TestStayedReady(t *testing.T) {
	for name, test := range map[string]struct {
		status corev1.ConditionStatus
		since  time.Duration
		want   bool
	}{
		"a node that was Ready from the start did": {corev1.ConditionTrue, time.Second, true},
		"a node that lapsed did not":               {corev1.ConditionUnknown, time.Minute, false},
		"a node that lapsed and came back did not": {corev1.ConditionTrue, time.Minute, false},
	} {
		t.Run(name, func(t *testing.T) {
			node := corev1.Node{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.Now()}}
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: test.status, LastTransitionTime: metav1.NewTime(node.CreationTimestamp.Add(test.since))}}
			assert.Equal(t, test.want, stayedReady(&node))
		})
	}
}

func TestCasesRunOnceAndInTheirOwnOrder(t *testing.T) {
	chosen, err := choose("mig-1000-memory,mig-1000,mig-1000")
	require.NoError(t, err)
	require.Len(t, chosen, 2)
	assert.Equal(t, []string{"mig-1000", "mig-1000-memory"}, []string{chosen[0].name, chosen[1].name})

	_, err = choose("all,mig-3000")
	assert.ErrorContains(t, err, `no case "mig-3000"`)
}
