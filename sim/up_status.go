package sim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"net/url"
	"syscall"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fleetsim/fleetsim/sim/internal/replay"
	"github.com/fleetsim/fleetsim/sim/internal/report"
	"github.com/fleetsim/fleetsim/sim/result"
)

// Status describes the cluster now.
func (c *Cluster) Status(ctx context.Context) (*result.Status, error) {
	return ask[result.Status](ctx, c.config, replay.StatusPath)
}

// Settle returns once the embedded scheduler, controllers and kubelets have done all that the writes so
// far call for, and admission enforces them. It does not wait for timers, KWOK's stages or outside clients.
func (c *Cluster) Settle(ctx context.Context) error {
	for busy := "no answer yet"; busy != ""; {
		reply, err := ask[replay.Settlement](ctx, c.config, replay.SettledPath)
		if err != nil {
			return fmt.Errorf("waiting for the cluster to settle (%s): %w", busy, err)
		}
		busy = reply.Busy
	}
	return nil
}

// Status describes the running cluster whose kubeconfig Up wrote, in this process or another.
func Status(ctx context.Context, kubeconfig string) (*result.Status, error) {
	const fix = "give the file that a running `fleetsim up --kubeconfig FILE` wrote"
	loaded, err := clientcmd.LoadFromFile(kubeconfig)
	var config *rest.Config
	if err == nil {
		config, err = clientcmd.NewDefaultClientConfig(*loaded, nil).ClientConfig()
	}
	if err != nil {
		return nil, badInput(kubeconfig, "cannot be used as a kubeconfig: "+err.Error(), fix)
	}
	if !isLoopback(config.Host) || config.BearerToken == "" {
		return nil, badInput(kubeconfig, config.Host+" is not a simulated cluster", fix)
	}
	status, err := ask[result.Status](ctx, &rest.Config{Host: config.Host, BearerToken: config.BearerToken, TLSClientConfig: config.TLSClientConfig}, replay.StatusPath)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return nil, badInput(kubeconfig, "no cluster is up at "+config.Host, fix)
	case apierrors.IsNotFound(err), apierrors.IsUnauthorized(err), apierrors.IsForbidden(err):
		return nil, badInput(kubeconfig, fmt.Sprintf("%s gives no status: %v", config.Host, err), fix)
	}
	return status, err
}

// WriteStatus writes a status for a terminal.
func WriteStatus(w io.Writer, s *result.Status) error { return report.Status(w, s) }

func isLoopback(host string) bool {
	server, err := url.Parse(host)
	if err != nil {
		return false
	}
	address, err := netip.ParseAddr(server.Hostname())
	return err == nil && address.IsLoopback()
}

func ask[T any](ctx context.Context, config *rest.Config, path string) (*T, error) {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	body, err := client.RESTClient().Get().AbsPath(path).DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	reply := new(T)
	if err := json.Unmarshal(body, reply); err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return reply, nil
}
