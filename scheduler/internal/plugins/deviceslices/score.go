package deviceslices

import (
	"cmp"
	"context"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	v1helper "k8s.io/kubernetes/pkg/apis/core/v1/helper"

	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/index"
	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/packing"
)

// PreScore skips scoring when upstream would give every node the same score.
func (pl *Plugin) PreScore(_ context.Context, state fwk.CycleState, _ *corev1.Pod, _ []fwk.NodeInfo) *fwk.Status {
	plan := PlanOf(state)
	if plan != nil && (plan.Packed || plan.upstream || plan.query.Shape.HasAlternatives) {
		return nil
	}
	return fwk.NewStatus(fwk.Skip)
}

// A raw score in the packed mode orders nodes by upstream's preference first, and then by cost.
const (
	costBits     = 48
	costsPerCard = 1e10
)

// Score returns upstream's score. The packed mode breaks its ties by what the pod would strand.
func (pl *Plugin) Score(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) (int64, *fwk.Status) {
	plan := PlanOf(state)
	if plan == nil {
		return 0, nil
	}
	score, status := plan.Preference(ctx, node), (*fwk.Status)(nil)
	if plan.upstream {
		score, status = pl.DynamicResources.Score(ctx, state, pod, node)
	}
	if !plan.Packed || !status.IsSuccess() {
		return score, status
	}
	const middle = 1 << (costBits - 1)
	cost := min(max(math.Round(plan.Placement(node).Cost*costsPerCard), 1-middle), middle-1)
	return score<<costBits + middle - int64(cost), nil
}

// ScoreExtensions implements fwk.ScorePlugin.
func (pl *Plugin) ScoreExtensions() fwk.ScoreExtensions { return pl }

// NormalizeScore is upstream's, but the packed mode scores by rank: costs differ by far less than a hundredth of their range.
func (pl *Plugin) NormalizeScore(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, scores fwk.NodeScoreList) *fwk.Status {
	if !pl.packed {
		return pl.DynamicResources.NormalizeScore(ctx, state, pod, scores)
	}
	best := make([]int64, 0, fwk.MaxScore+1) // the highest distinct scores, falling
	rank := func(score int64) (int, bool) {
		return slices.BinarySearchFunc(best, score, func(a, b int64) int { return cmp.Compare(b, a) })
	}
	for _, s := range scores {
		if i, found := rank(s.Score); !found && int64(i) < fwk.MaxScore {
			best = slices.Insert(best, i, s.Score)
			best = best[:min(int64(len(best)), fwk.MaxScore)]
		}
	}
	for n, s := range scores {
		i, _ := rank(s.Score)
		scores[n].Score = fwk.MaxScore - int64(i)*fwk.MaxScore/int64(len(best))
	}
	return nil
}

// Preference is upstream's score for the alternatives that the pod would get on a node that passed Filter.
func (p *Plan) Preference(ctx context.Context, node fwk.NodeInfo) int64 {
	query := p.queryOn(node)
	if query.Shape == nil || !query.Shape.HasAlternatives {
		return 0
	}
	verdict, _, err := p.index.Node(node.Node()).Check(ctx, node.Node(), query)
	if err != nil {
		return 0
	}
	return verdict.Preference
}

// Placement is the cheapest that the packed mode finds on a node that passed Filter.
func (p *Plan) Placement(node fwk.NodeInfo) packing.Placement {
	return p.index.Node(node.Node()).Price(node.Node(), p.marketOn(node), p.bidOn(node))
}

// learn adds the pod to the demand mix, once, and notes what the cycle prices with.
func (pl *Plugin) learn(plan *Plan, pod *corev1.Pod, requests corev1.ResourceList) {
	ask := index.Ask{Shape: plan.query.Shape, Resource: plan.extended}
	if names := extendedResources(requests); ask.Resource == "" && ask.Shape == nil && len(names) > 0 {
		ask.Resource = names[0]
	}
	if amount, found := requests[ask.Resource]; found {
		ask.Amount = amount.Value()
	}
	plan.bid = index.Bid{Ask: ask, Need: packing.Host{MilliCPU: requests.Cpu().MilliValue(), Memory: requests.Memory().Value()}}
	if ask != (index.Ask{}) && pl.seen.add(pod.UID) {
		pl.demand.Observe(ask, plan.bid.Need)
	}
	plan.mix = pl.demand.Mix()
}

func (p *Plan) bidOn(node fwk.NodeInfo) index.Bid {
	bid := p.bid
	bid.Ask.Shape = p.ShapeOn(node)
	return bid
}

func (p *Plan) marketOn(node fwk.NodeInfo) index.Market {
	total, used := node.GetAllocatable(), node.GetRequested()
	market := index.Market{Mix: p.mix, Free: packing.Host{
		MilliCPU: total.GetMilliCPU() - used.GetMilliCPU(),
		Memory:   total.GetMemory() - used.GetMemory(),
	}}
	for name, amount := range total.GetScalarResources() {
		if amount > 0 && !v1helper.IsNativeResource(name) {
			if market.Plugins == nil {
				market.Plugins = map[corev1.ResourceName]index.Stock{}
			}
			market.Plugins[name] = index.Stock{Total: amount, Free: amount - used.GetScalarResources()[name]}
		}
	}
	return market
}
