package report

import (
	"maps"
	"slices"

	"github.com/fleetsim/fleetsim/sim/result"
)

func volumeClaims(r *result.Result) table {
	t := table{header: []string{"Volume claim", "State", "Since"}, brief: 2 * briefRows}
	for _, name := range slices.Sorted(maps.Keys(r.VolumeClaims)) {
		claim, state := r.VolumeClaims[name], "in use"
		if claim.Unused {
			state = "unused"
		}
		t.add(name, state, seconds(claim.SinceSeconds))
	}
	return t
}
