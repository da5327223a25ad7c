package sim

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/fleetsim/fleetsim/sim/internal/replay"
	"github.com/fleetsim/fleetsim/sim/result"
)

// Endpoints opens the PodResources socket and the kubelet port of each node named, or of every node if
// none is. They stay open, at the same addresses, until the node is removed or the cluster stops.
func (c *Cluster) Endpoints(ctx context.Context, nodes ...string) ([]result.Endpoints, error) {
	return openEndpoints(ctx, c.config, nodes)
}

// Endpoints is Cluster.Endpoints for the running cluster whose kubeconfig Up wrote, in this process or another.
func Endpoints(ctx context.Context, kubeconfig string, nodes ...string) ([]result.Endpoints, error) {
	return withServed(kubeconfig, "endpoints", func(config *rest.Config) ([]result.Endpoints, error) { return openEndpoints(ctx, config, nodes) })
}

func openEndpoints(ctx context.Context, config *rest.Config, nodes []string) (opened []result.Endpoints, err error) {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	names, err := json.Marshal(nodes)
	if err != nil {
		return nil, err
	}
	reply, err := client.RESTClient().Post().AbsPath(replay.EndpointsPath).Body(names).DoRaw(ctx)
	switch why := string(bytes.TrimSpace(reply)); {
	case apierrors.IsInvalid(err):
		return nil, badInput("endpoints", why, "name a node that `kubectl get nodes` lists")
	case apierrors.IsServiceUnavailable(err):
		return nil, fmt.Errorf("%s: %w", why, err)
	case err != nil:
		return nil, err
	}
	if err := json.Unmarshal(reply, &opened); err != nil {
		return nil, fmt.Errorf("reading %s: %w", replay.EndpointsPath, err)
	}
	return opened, nil
}
