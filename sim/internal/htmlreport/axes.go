package htmlreport

import (
	"math"

	"gonum.org/v1/plot"

	"github.com/fleetsim/fleetsim/sim/internal/report"
)

const maxTicks = 7

// roundTicks marks the multiples of a round step.
type roundTicks struct {
	format func(float64) string
	// least is the smallest step, and steps, if set, those to prefer.
	least float64
	steps []float64
}

var (
	countTicks   = roundTicks{format: report.Number, least: 1}
	percentTicks = roundTicks{format: report.Percentage, steps: []float64{25}}
	timeTicks    = roundTicks{format: report.Seconds, steps: []float64{
		5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 2 * 3600, 3 * 3600, 6 * 3600, 12 * 3600, day, 2 * day, 7 * day, 14 * day, 30 * day, 90 * day, 365 * day,
	}}
)

const day = 86400

func (t roundTicks) step(span float64) float64 {
	wanted := max(span/maxTicks, t.least)
	for _, step := range t.steps {
		if step >= wanted && step <= 4*wanted {
			return step
		}
	}
	power := math.Pow(10, math.Floor(math.Log10(wanted)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= wanted {
			return factor * power
		}
	}
	return 10 * power
}

// Ticks implements plot.Ticker.
func (t roundTicks) Ticks(low, high float64) (ticks []plot.Tick) {
	step := t.step(high - low)
	for i := range maxTicks + 1 {
		if value := (math.Ceil(low/step) + float64(i)) * step; value <= high+step/1e6 {
			ticks = append(ticks, plot.Tick{Value: value, Label: t.format(math.Abs(value))})
		}
	}
	return ticks
}

// top rounds the end of an axis that starts at zero up to a tick.
func (t roundTicks) top(highest float64) float64 {
	if highest <= 0 {
		return 1
	}
	step := t.step(highest)
	return math.Ceil(highest/step) * step
}

// waitScale gives seconds and hours room on one axis, and unlike a logarithm it has a zero.
type waitScale struct{}

// Normalize implements plot.Normalizer.
func (waitScale) Normalize(low, high, x float64) float64 {
	squeeze := func(v float64) float64 { return math.Asinh(v / 10) }
	return (squeeze(x) - squeeze(low)) / (squeeze(high) - squeeze(low))
}

// waitTicks returns round waits up to the first that is at least the highest.
func waitTicks(highest float64) (ticks plot.ConstantTicks) {
	for _, value := range []float64{0, 15, 60, 300, 1800, 3 * 3600, day, 7 * day, 60 * day, 730 * day, 73000 * day} {
		if ticks = append(ticks, plot.Tick{Value: value, Label: report.Seconds(value)}); value >= max(highest, 60) {
			break
		}
	}
	return ticks
}
