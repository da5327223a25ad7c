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
	return withServed(kubeconfig, "status", func(config *rest.Config) (*result.Status, error) {
		return ask[result.Status](ctx, config, replay.StatusPath)
	})
}

// withServed sends a request to the cluster of a kubeconfig, provided that it is a simulated one.
func withServed[T any](kubeconfig, subject string, send func(*rest.Config) (T, error)) (none T, _ error) {
	const fix = "give the file that a running `fleetsim up --kubeconfig FILE` wrote"
	loaded, err := clientcmd.LoadFromFile(kubeconfig)
	var config *rest.Config
	if err == nil {
		config, err = clientcmd.NewDefaultClientConfig(*loaded, nil).ClientConfig()
	}
	if err != nil {
		return none, badInput(kubeconfig, "cannot be used as a kubeconfig: "+err.Error(), fix)
	}
	if !isLoopback(config.Host) || config.BearerToken == "" {
		return none, badInput(kubeconfig, config.Host+" is not a simulated cluster", fix)
	}
	reply, err := send(&rest.Config{Host: config.Host, BearerToken: config.BearerToken, TLSClientConfig: config.TLSClientConfig})
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return none, badInput(kubeconfig, "no cluster is up at "+config.Host, fix)
	case apierrors.IsNotFound(err), apierrors.IsUnauthorized(err), apierrors.IsForbidden(err):
		return none, badInput(kubeconfig, fmt.Sprintf("%s gives no %s: %v", config.Host, subject, err), fix)
	}
	return reply, err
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
