package main

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/fleetsim/fleetsim/sim/result"
)

const (
	alibabaNodes = "openb_node_list_gpu_node.csv"
	alibabaPods  = "openb_pod_list_default.csv"
)

func (b *bench) nodes(ctx context.Context) (rows []row, err error) {
	mix := job{name: "nodes", scenario: "nodes", set: []string{b.podCount("small", 200), b.podCount("medium", 80), b.podCount("large", 40), b.podCount("card", 16)}}
	for _, profile := range []string{"packed", "indexed", "stock"} {
		j := mix.with(profile, "scheduler.profile="+profile)
		fmt.Fprintln(b.log, "  planning", j.name)
		stdout, err := b.fleetsim(ctx, j.arguments("plan", b.dir(j))...)
		if err != nil {
			return rows, err
		}
		plan, err := result.ParsePlan(stdout)
		if err != nil {
			return rows, fmt.Errorf("reading the plan of %s: %w", j.name, err)
		}
		if !plan.Found {
			return rows, fmt.Errorf("no fleet fits %s", j.name)
		}
		figures := fmt.Sprintf("P99 wait %s s, with %s%% of the cards allocated on average", number(figure(plan.Best.Wait.P99Seconds)), number(figure(plan.Best.MeanAllocatedPercent)))
		rows = append(rows, row{"MIG mix within a P99 wait of 300 s: `" + profile + "`", figures, float64(plan.Best.Nodes), " nodes", nil})
	}
	return rows, nil
}

func (b *bench) alibaba(ctx context.Context) (rows []row, err error) {
	const what = "GPUs allocated on Alibaba's trace"
	if b.traces == "" {
		return []row{{what, "skipped: give -traces a folder with " + alibabaNodes + " and " + alibabaPods + " from Alibaba's cluster-trace-gpu-v2023", math.NaN(), "%", nil}}, nil
	}
	traces, err := filepath.Abs(b.traces)
	if err != nil {
		return nil, err
	}
	trace := job{name: "alibaba", scenario: "alibaba", set: []string{
		"fleet.gpu.file=" + strconv.Quote(filepath.Join(traces, alibabaNodes)),
		"workloads.load.trace.file=" + strconv.Quote(filepath.Join(traces, alibabaPods)),
		fmt.Sprintf("workloads.load.trace.inflateTo=%g", 1.3*b.scale),
	}}
	for _, profile := range []struct {
		name string
		goal *target
	}{{"packed", atLeast(95.5)}, {"indexed", nil}} {
		percents, err := b.allocatedBySeed(ctx, trace.with(profile.name, "scheduler.profile="+profile.name), 42, 43, 44)
		if err != nil {
			return rows, err
		}
		mean, each := 0.0, make([]string, len(percents))
		for i, percent := range percents {
			mean, each[i] = mean+percent/float64(len(percents)), fmt.Sprintf("%.2f%%", percent)
		}
		rows = append(rows, row{what + ": `" + profile.name + "`", "seeds 42 to 44: " + strings.Join(each, ", "), mean, "%", profile.goal})
	}
	return rows, nil
}

// allocatedBySeed runs side by side, since the virtual clock gives the same answer however busy the machine is.
func (b *bench) allocatedBySeed(ctx context.Context, j job, seeds ...int) ([]float64, error) {
	percents := make([]float64, len(seeds))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.NumCPU() + 1)
	for i, seed := range seeds {
		group.Go(func() error {
			r, err := b.run(ctx, j.with(strconv.Itoa(seed), "seed="+strconv.Itoa(seed)))
			if err == nil {
				percents[i] = figure(r.GPU.AllocatedPercent)
			}
			return err
		})
	}
	return percents, group.Wait()
}
