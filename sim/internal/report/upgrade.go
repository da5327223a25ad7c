package report

import (
	"maps"
	"slices"

	"github.com/fleetsim/fleetsim/sim/result"
)

func reads(r *result.Result) table {
	t := table{header: []string{"API server", "Reads", "404", "Failed", "p50", "p99"}}
	for _, version := range slices.Sorted(maps.Keys(r.Reads.Servers)) {
		a := r.Reads.Servers[version]
		t.add(version, integer(a.Count), integer(a.NotFound), integer(a.Failed), optional(a.P50Ms, Milliseconds), optional(a.P99Ms, Milliseconds))
	}
	return t
}

func tokens(r *result.Result) table {
	t := table{header: []string{"Tokens", "Failed", "Keys", "Verified", "Across a rotation", "Refused", "p50", "p99"}}
	if all := r.Tokens; all.Count > 0 {
		t.add(integer(all.Count), integer(all.Failed), integer(all.Keys), integer(all.Verified), integer(all.VerifiedAcrossRotation),
			integer(all.Refused), optional(all.P50Ms, Milliseconds), optional(all.P99Ms, Milliseconds))
	}
	return t
}

func volumeClaims(r *result.Result) table {
	t := table{header: []string{"Volume claim", "State", "Since"}, brief: 2 * briefRows}
	for _, name := range slices.Sorted(maps.Keys(r.VolumeClaims)) {
		claim, state := r.VolumeClaims[name], "in use"
		if claim.Unused {
			state = "unused"
		}
		t.add(name, state, Seconds(claim.SinceSeconds))
	}
	return t
}
