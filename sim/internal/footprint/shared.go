package footprint

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/fleetsim/fleetsim/sim/internal/machine"
)

// Shared makes runs wait for one another when they would not fit together.
type Shared struct {
	memory machine.Memory
	// share is what a run gets even if it needs less, as room for its garbage.
	share  int64
	unused *semaphore.Weighted
}

// Share divides what is free among up to that many runs at once.
func Share(m machine.Memory, runs int) *Shared {
	return &Shared{m, m.Free / int64(runs), semaphore.NewWeighted(m.Free)}
}

// Take waits until the run fits beside the others, or is alone, and returns its bytes. They must be given back.
func (s *Shared) Take(ctx context.Context, e Estimate) (int64, error) {
	if err := e.Refusal(s.memory); err != nil {
		return 0, err
	}
	bytes := min(max(e.Likely, s.share), s.memory.Free)
	return bytes, s.unused.Acquire(ctx, bytes)
}

// GiveBack undoes Take.
func (s *Shared) GiveBack(bytes int64) { s.unused.Release(bytes) }
