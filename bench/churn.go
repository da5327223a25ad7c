package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

func (b *bench) churn(ctx context.Context) (rows []row, err error) {
	for _, fleet := range []struct {
		name           string
		nodes, perNode int
		set            []string
	}{
		{"whole-GPU", 250, 8, nil},
		{"MIG", 40, 56, []string{"fleet.gpu.gpu.mode=mig", "workloads.fill.gpu={profile: 1g.10gb}", "workloads.churn.gpu={profile: 1g.10gb}"}},
	} {
		filling := fmt.Sprintf("workloads.fill.count=%d", b.scaled(fleet.nodes)*fleet.perNode*9/10)
		j := job{name: "churn", scenario: "churn", set: []string{b.nodeCount(fleet.nodes), filling, b.podCount("churn", 1500)}}.with(fleet.name, fleet.set...)
		var churn, fill, ratios []float64
		for i := range b.scaled(repeats) {
			speeds, err := b.runForSpeeds(ctx, j.with(strconv.Itoa(i)))
			if err != nil {
				return rows, err
			}
			churn, fill, ratios = append(churn, speeds["churn"]), append(fill, speeds["fill"]), append(ratios, speeds["churn"]/speeds["fill"])
		}
		figures := fmt.Sprintf("churn %s pods/s; fill %s pods/s; the ratio is a %s", number(median(churn)), number(median(fill)), spread(ratios))
		rows = append(rows, row{fmt.Sprintf("Churn on %d %s nodes, 90%% full", fleet.nodes, fleet.name), figures, median(ratios), "×", atLeast(0.7)})
	}
	return rows, nil
}

func (b *bench) runForSpeeds(ctx context.Context, j job) (map[string]float64, error) {
	if _, err := b.run(ctx, j); err != nil {
		return nil, err
	}
	return workloadSpeeds(filepath.Join(b.dir(j), "events.jsonl"))
}

// workloadSpeeds is throughput.podsPerSecond for each workload of an event log.
func workloadSpeeds(eventLog string) (map[string]float64, error) {
	file, err := os.Open(eventLog)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	type pod struct {
		Pod      int
		Workload string
	}
	workloadOf, first, started, speeds := map[int]string{}, map[string]time.Duration{}, map[string]int{}, map[string]float64{}
	for decoder := json.NewDecoder(file); decoder.More(); {
		var record struct {
			AtNanos                  time.Duration
			PodSubmitted, PodRunning *pod
		}
		if err := decoder.Decode(&record); err != nil {
			return nil, fmt.Errorf("reading %s: %w", eventLog, err)
		}
		if p := record.PodSubmitted; p != nil {
			workloadOf[p.Pod] = p.Workload
			if _, seen := first[p.Workload]; !seen {
				first[p.Workload] = record.AtNanos
			}
		}
		if p := record.PodRunning; p != nil {
			workload := workloadOf[p.Pod]
			started[workload]++
			speeds[workload] = float64(started[workload]) / (record.AtNanos - first[workload]).Seconds()
		}
	}
	return speeds, nil
}
