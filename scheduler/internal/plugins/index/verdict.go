package index

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"
)

// Verdict is whether a shape fits a node. It never changes.
type Verdict struct {
	Fits bool
	// Preference is upstream's score for the alternatives that the claims would get.
	Preference int64
	// Refusal is the allocator's own reason for a misfit, if it gave one.
	Refusal string

	chosen  *alternative                   // if arithmetic found the fit
	results []resourceapi.AllocationResult // if the allocator did
}

// Source says where a verdict came from.
type Source int

const (
	Remembered Source = iota
	Calculated
	Searched
)

// Query is one pod's question.
type Query struct {
	Shape   *Shape
	Claims  []*resourceapi.ResourceClaim // of that shape; errors name them
	Timeout time.Duration                // of a search; 0 for none
}

var misfit = &Verdict{}

// Check says whether the claims fit the node. Its errors are the allocator's, and are not remembered.
func (n *Node) Check(ctx context.Context, object *corev1.Node, query Query) (*Verdict, Source, error) {
	n.lock(object)
	defer n.mutex.Unlock()
	return n.check(ctx, query)
}

func (n *Node) check(ctx context.Context, query Query) (*Verdict, Source, error) {
	if verdict := n.verdicts[query.Shape]; verdict != nil {
		return verdict, Remembered, nil
	}
	verdict, source := n.calculate(query.Shape), Calculated
	if verdict == nil {
		var err error
		source = Searched
		if verdict, err = n.search(ctx, query, n.view()); err != nil {
			return nil, source, err
		}
	}
	n.verdicts[query.Shape] = verdict
	return verdict, source, nil
}

// calculate returns nil if arithmetic cannot be sure of what the allocator would say.
func (n *Node) calculate(shape *Shape) *Verdict {
	if n.odd || !n.predictable(shape) {
		return nil
	}
	if shape.simple {
		for _, a := range shape.requests[0] {
			switch holds, sure := n.holds(a); {
			case !sure:
				return nil
			case holds:
				return &Verdict{Fits: true, Preference: a.preference, chosen: a}
			}
		}
		return misfit
	}
	// Other requests and constraints only take options away, so a request that fails alone fails the pod.
	for _, request := range shape.requests {
		if !slices.ContainsFunc(request, func(a *alternative) bool {
			holds, sure := n.holds(a)
			return holds || !sure || a.admin
		}) {
			return misfit
		}
	}
	return nil
}

func (n *Node) holds(a *alternative) (holds, sure bool) {
	o := n.offer(a)
	if o.partial {
		return false, false
	}
	return n.cards.Holds(o.Offer, a.count)
}

func (n *Node) search(ctx context.Context, query Query, view View) (*Verdict, error) {
	if query.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, query.Timeout)
		defer cancel()
	}
	results, err := n.index.allocate(ctx, view, query.Shape.classes, n.object, query.Claims)
	switch {
	case errors.Is(err, structured.ErrFailedAllocationOnNode):
		return &Verdict{Refusal: err.Error()}, nil
	case err != nil:
		return nil, err
	case len(results) != len(query.Claims):
		return misfit, nil
	}
	verdict := &Verdict{Fits: true, results: results}
	for _, request := range query.Shape.requests {
		for _, a := range request {
			if slices.ContainsFunc(results[a.claim].Devices.Results, func(r resourceapi.DeviceRequestAllocationResult) bool { return r.Request == a.name }) {
				verdict.Preference += a.preference
			}
		}
	}
	return verdict, nil
}

func (x *Index) allocate(ctx context.Context, view View, classes classList, node *corev1.Node, claims []*resourceapi.ResourceClaim) ([]resourceapi.AllocationResult, error) {
	allocator, err := structured.NewAllocator(ctx, x.features, *view.Allocated(), classes, view.Slices, x.cel)
	if err != nil {
		return nil, err
	}
	return allocator.Allocate(ctx, node, claims)
}
