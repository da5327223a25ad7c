package apiserver

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"
)

// dialWebhook connects to a loopback address that the caller allows. It looks up no name.
func (s *Server) dialWebhook(ctx context.Context, network, address string) (net.Conn, error) {
	if s.config.CallWebhook == nil {
		return refuseDial(ctx, network, address)
	}
	if host, port, err := net.SplitHostPort(address); err == nil && strings.EqualFold(host, "localhost") {
		address = net.JoinHostPort("127.0.0.1", port)
	}
	target, err := netip.ParseAddrPort(address)
	if err != nil || !target.Addr().IsLoopback() || isProxyPort(target.Port()) || !s.config.CallWebhook(target) {
		return nil, fmt.Errorf("not dialing %s: the simulated API server calls only the webhooks on loopback that it was allowed to", address)
	}
	return new(net.Dialer).DialContext(ctx, network, target.String())
}

// isProxyPort keeps calls on this machine. For a webhook elsewhere, k8s.io/client-go/transport/cache.go dials
// $HTTPS_PROXY instead, and that may well be on loopback.
func isProxyPort(port uint16) bool {
	environment := httpproxy.Config{HTTPSProxy: httpproxy.FromEnvironment().HTTPSProxy}
	proxy, err := environment.ProxyFunc()(&url.URL{Scheme: "https", Host: "webhook.invalid"})
	if err != nil || proxy == nil {
		return false
	}
	usual := map[string]string{"http": "80", "https": "443"}
	return cmp.Or(proxy.Port(), usual[proxy.Scheme], "1080") == fmt.Sprint(port)
}
