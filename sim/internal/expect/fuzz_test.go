package expect

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzCompile(f *testing.F) {
	for _, seed := range []string{
		"pods.pending / 2 == 0.5", `pending.all(p, p.cause == "exhausted")`, `workloads["chat"].pods.running in [9, 1.0]`,
		"has(wait.p99Seconds) || admission.policies.team-label.mutated > 1", "pods.runing = 0",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		expectation, err := Compile(text)
		if err != nil {
			require.ErrorAs(t, err, new(*Mistake))
			return
		}
		verdict := expectation.Judge(sample())
		require.Equal(t, verdict.Passed, expectation.Judge(sample()).Passed, "judging changes nothing")
	})
}
