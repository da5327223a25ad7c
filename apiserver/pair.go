package apiserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"

	"github.com/fleetsim/fleetsim/apiserver/internal/credentials"
	"github.com/fleetsim/fleetsim/apiserver/internal/etcd"
)

// Pair makes a server one of two on the same etcd. Each needs a process of its own if their versions differ, and
// neither can have shortcuts. OnWrite and AwaitAdmission know only of a server's own writes.
type Pair struct {
	// Dir is the first server's Config.Dir, where it leaves etcd's socket and the keys that both use.
	Dir string
	// Second joins a first server that is running, in place of starting etcd.
	Second bool
	// Proxy sends the other server the requests that only it can serve. Before 1.36 it needs the gate
	// UnknownVersionInteroperabilityProxy.
	Proxy bool
}

// The files in Pair.Dir.
const (
	etcdSocket                  = "etcd.sock"
	servingCert, servingKey     = "serving.crt", "serving.key"
	proxyCert, proxyKey         = "proxy.crt", "proxy.key"
	firstAddress, secondAddress = "first.address", "second.address"
)

func (p *Pair) file(name string) string { return filepath.Join(p.Dir, name) }

func (p *Pair) joins() bool { return p != nil && p.Second }

func (p *Pair) proxies() bool { return p != nil && p.Proxy }

func (p *Pair) addressFiles() (own, other string) {
	if p.Second {
		return p.file(secondAddress), p.file(firstAddress)
	}
	return p.file(firstAddress), p.file(secondAddress)
}

func (s *Server) openEtcd(ctx context.Context) (*etcd.Server, error) {
	pair := s.config.Pair
	if pair != nil && s.config.Shortcuts {
		return nil, errors.New("shortcuts need a server that is etcd's only writer")
	}
	if pair.joins() {
		return etcd.Join(ctx, pair.file(etcdSocket), s.config.Logger)
	}
	store, err := etcd.Start(ctx, filepath.Join(s.config.Dir, "etcd"), s.config.Logger)
	if err != nil || pair == nil {
		return store, err
	}
	if err := store.Share(pair.file(etcdSocket)); err != nil {
		store.Stop()
		return nil, err
	}
	return store, nil
}

// certificate returns the one that the server presents. A pair shares its own, and that of the proxy's client.
func (s *Server) certificate() (certPEM, keyPEM []byte, err error) {
	pair := s.config.Pair
	if pair == nil {
		return credentials.ServingCertificate()
	}
	if !pair.Second {
		if err := credentials.WritePeerCertificates(pair.file(servingCert), pair.file(servingKey), pair.file(proxyCert), pair.file(proxyKey)); err != nil {
			return nil, nil, err
		}
	}
	if certPEM, err = os.ReadFile(pair.file(servingCert)); err != nil {
		return nil, nil, err
	}
	keyPEM, err = os.ReadFile(pair.file(servingKey))
	return certPEM, keyPEM, err
}

// trustPeer sets --peer-ca-file, --proxy-client-* and --requestheader-*.
func (s *Server) trustPeer(o *options.ServerRunOptions) error {
	pair := s.config.Pair
	if !pair.proxies() {
		return nil
	}
	o.PeerCAFile, o.ProxyClientCertFile, o.ProxyClientKeyFile = pair.file(servingCert), pair.file(proxyCert), pair.file(proxyKey)
	headers := o.Authentication.RequestHeader
	headers.ClientCAFile, headers.AllowedNames = pair.file(proxyCert), []string{credentials.ProxyName}
	headers.UsernameHeaders, headers.GroupHeaders = []string{"X-Remote-User"}, []string{"X-Remote-Group"}
	headers.ExtraHeaderPrefixes = []string{"X-Remote-Extra-"}
	own, _ := pair.addressFiles()
	return os.WriteFile(own, []byte(s.listener.Addr().String()), 0o600)
}

// dialControlPlane is the dialer of both the proxy and webhooks.
func (s *Server) dialControlPlane(ctx context.Context, network, address string) (net.Conn, error) {
	if s.config.Pair.proxies() {
		_, other := s.config.Pair.addressFiles()
		if peer, err := os.ReadFile(other); err == nil && string(peer) == address {
			return new(net.Dialer).DialContext(ctx, network, address)
		}
	}
	return s.dialWebhook(ctx, network, address)
}

// AwaitPeer returns once the proxy knows what the other server of the pair serves, or at once without a proxy.
func (s *Server) AwaitPeer(ctx context.Context) error {
	if s.peerProxy == nil {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, hookTimeout, fmt.Errorf("it was not found in %s", hookTimeout))
	defer cancel()
	return poll(ctx, "the other API server", func() (bool, error) { return len(s.peerProxy.GetPeerResources()) > 0, nil })
}
