package trace

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// MilliGPUs is the job's demand in thousandths of a card. A MIG profile or an amount of memory counts
// as a whole card, because its share depends on the card.
func (j *Job) MilliGPUs() int64 {
	if j.GPU == nil {
		return 0
	}
	return int64(j.GPU.Count) * int64(cmp.Or(j.GPU.Milli, 1000))
}

// Shuffle puts the jobs in a random order that does not depend on the order of named rows in the file.
func Shuffle(jobs []*Job, random *rand.Rand) {
	slices.SortStableFunc(jobs, func(a, b *Job) int { return cmp.Compare(a.Name, b.Name) })
	random.Shuffle(len(jobs), func(i, j int) { jobs[i], jobs[j] = jobs[j], jobs[i] })
}

// Inflate brings GPU demand to target thousandths of a card, as in "Beware of Fragmentation" (Weng et al.,
// USENIX ATC 2023): it appends random copies or, above the target, removes random jobs.
// It reports false if that takes more than limit jobs.
func Inflate(jobs []*Job, target int64, limit int, random *rand.Rand) (inflated []*Job, ok bool) {
	var demand int64
	for _, job := range jobs {
		demand += job.MilliGPUs()
	}
	inflated = slices.Clone(jobs)
	if demand > target {
		for _, i := range random.Perm(len(jobs)) {
			inflated[i] = nil
			if demand -= jobs[i].MilliGPUs(); demand <= target {
				break
			}
		}
		return slices.DeleteFunc(inflated, func(job *Job) bool { return job == nil }), true
	}
	for len(jobs) > 0 && len(inflated) <= limit {
		job := jobs[random.IntN(len(jobs))]
		// The study tests one card of the job only, so a job with several may overshoot.
		if job.GPU != nil && demand+job.MilliGPUs()/int64(job.GPU.Count) > target {
			break
		}
		inflated, demand = append(inflated, job), demand+job.MilliGPUs()
	}
	return inflated, len(inflated) <= limit
}
