package gpu

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// placement is a MIG profile at one position on a card.
type placement struct {
	Profile
	start int
}

var profileInDeviceName = strings.NewReplacer(".", "", "+", "-")

// suffix follows the card's name in the name of the device.
func (p placement) suffix() string {
	return fmt.Sprintf("-mig-%s-%d-%d", profileInDeviceName.Replace(p.Name), p.ID, p.start)
}

func (p placement) clashes(other placement) bool {
	overlap := p.start < other.start+other.MemorySlices && other.start < p.start+p.MemorySlices
	// A card has one optical flow accelerator, which a +me instance takes.
	return overlap || p.OFAEngines+other.OFAEngines > 1
}

// placements lists the MIG devices of one card in the driver's order, which is by name.
// A layout that does not fit has none.
func (s Spec) placements() []placement {
	if s.Mode != MIG {
		return nil
	}
	m := s.model()
	var all []placement
	if s.dynamicMIG() {
		for _, p := range m.Profiles {
			for _, start := range p.Starts {
				all = append(all, placement{p, start})
			}
		}
	} else {
		profiles := make([]Profile, len(s.Layout))
		for i, name := range s.Layout {
			profiles[i], _ = m.profile(name)
		}
		slices.SortFunc(profiles, func(a, b Profile) int {
			return cmp.Or(cmp.Compare(b.MemorySlices, a.MemorySlices), cmp.Compare(b.Name, a.Name))
		})
		all = arrange(nil, profiles)
	}
	slices.SortFunc(all, func(a, b placement) int { return cmp.Compare(a.suffix(), b.suffix()) })
	return all
}

// arrange gives each remaining profile the lowest start that leaves room for the others.
func arrange(placed []placement, remaining []Profile) []placement {
	if len(remaining) == 0 {
		return placed
	}
	for _, start := range remaining[0].Starts {
		next := placement{remaining[0], start}
		if slices.ContainsFunc(placed, next.clashes) {
			continue
		}
		if all := arrange(append(placed, next), remaining[1:]); all != nil {
			return all
		}
	}
	return nil
}
