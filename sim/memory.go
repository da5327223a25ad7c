package sim

import (
	"io"
	"slices"

	"github.com/fleetsim/fleetsim/sim/internal/footprint"
	"github.com/fleetsim/fleetsim/sim/internal/machine"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// fitMemory refuses a run that surely cannot fit, and warns of one that may not.
func fitMemory(s *scenario.Scenario, progress io.Writer) error {
	memory, err := machine.ReadMemory()
	if err != nil {
		return err
	}
	estimate := footprint.Of(s)
	if err := estimate.Refusal(memory); err != nil {
		return err
	}
	if note, doubtful := estimate.Warning(memory); doubtful {
		s.Notes = append(s.Notes, note)
		warn(progress, note.Message)
	}
	return nil
}

// shareMemory refuses a plan whose smallest fleet cannot fit, and warns if its largest may not.
func shareMemory(alternatives []*scenario.Scenario, jobs int, progress io.Writer) (*footprint.Shared, error) {
	memory, err := machine.ReadMemory()
	if err != nil {
		return nil, err
	}
	var problems source.Problems
	for _, largest := range alternatives {
		smallest := *largest
		smallest.Fleet = slices.Clone(largest.Fleet)
		for _, r := range largest.Plan.Vary {
			smallest.Pool(r.Pool).Count = r.Min
		}
		if err := footprint.Of(&smallest).Refusal(memory); err != nil {
			problems.Merge(largest.Plan.Position, err)
		} else if note, doubtful := footprint.Of(largest).Warning(memory); doubtful {
			warn(progress, "if the search reaches its largest fleet: "+note.Message)
		}
		if largest.Clock == scenario.RealClock {
			jobs = 1
		}
	}
	return footprint.Share(memory, jobs), problems.Err()
}
