package timeline

import (
	"crypto/sha256"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/scenario"
)

// normalP99 is the 99th percentile of the standard normal distribution.
const normalP99 = 2.3263478740408408

// stream depends only on the seed, its purpose and its owner's name, so that changing one part of a
// scenario leaves the draws of the others alone.
func (b *builder) stream(purpose, owner string) *rand.Rand {
	return rand.New(rand.NewChaCha8(sha256.Sum256(fmt.Appendf(nil, "%d/%s/%s", b.scenario.Seed, purpose, owner))))
}

func draw(lifetime scenario.Lifetime, random *rand.Rand) time.Duration {
	typical := float64(lifetime.Typical)
	switch lifetime.Shape {
	case scenario.Exponential:
		return bounded(random.ExpFloat64() * typical)
	case scenario.LogNormal:
		sigma := math.Log(float64(lifetime.P99)/typical) / normalP99
		return bounded(typical * math.Exp(sigma*random.NormFloat64()))
	}
	return lifetime.Typical
}

// bounded rounds nanoseconds to a microsecond, which hides the last bits in which processors differ,
// and keeps a long tail from overflowing.
func bounded(nanoseconds float64) time.Duration {
	return time.Duration(min(nanoseconds, float64(scenario.MaxTime))).Round(time.Microsecond)
}

// evenOffset is exact, so that no error builds up over a million pods.
func evenOffset(pod int, rate *scenario.Arrival) time.Duration {
	high, low := bits.Mul64(uint64(pod), uint64(rate.Per))
	if high >= uint64(rate.Pods) {
		return scenario.MaxTime
	}
	offset, _ := bits.Div64(high, low, uint64(rate.Pods))
	return time.Duration(min(offset, uint64(scenario.MaxTime)))
}
