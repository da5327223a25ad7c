// Package apiserver runs etcd and the real kube-apiserver inside the calling process, with the default admission
// chain, RBAC, no anonymous access and fresh credentials. It listens on one loopback port and dials nothing but
// what its Config names.
//
// Feature gates belong to the process, so servers that run at the same time must agree on them.
package apiserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"

	"go.uber.org/zap"
	resourcev1 "k8s.io/api/resource/v1"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/server/mux"
	"k8s.io/apiserver/pkg/util/peerproxy"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/fleetsim/fleetsim/apiserver/internal/credentials"
	"github.com/fleetsim/fleetsim/apiserver/internal/etcd"
	"github.com/fleetsim/fleetsim/apiserver/internal/fence"
	"github.com/fleetsim/fleetsim/apiserver/internal/inprocess"
	"github.com/fleetsim/fleetsim/apiserver/internal/intern"
	"github.com/fleetsim/fleetsim/apiserver/internal/policy"
	"github.com/fleetsim/fleetsim/apiserver/internal/store"
)

// Server is a running control plane.
type Server struct {
	config Config

	etcd      *etcd.Server
	store     *store.Store
	listener  net.Listener
	certPEM   []byte
	keyPEM    []byte
	tokens    credentials.Tokens
	transport *inprocess.Transport
	paths     *mux.PathRecorderMux
	peerProxy peerproxy.Interface

	policies    *policy.Plugins
	fence       *fence.Fence
	definitions crdclient.CustomResourceDefinitionInterface
	metadata    metadata.Interface
	// paramsChecked holds, for each informer of parameters, the last write that it is known to contain.
	paramsChecked sync.Map
	// traces holds the requests in flight that TracePolicies has marked.
	traces sync.Map

	// cleanups run in reverse order.
	cleanups []func()
	stopOnce sync.Once
}

// starting lets one server boot at a time, because booting writes to upstream's global state.
var starting sync.Mutex

// Start returns a server that is ready for use: the system namespaces, priority classes and RBAC roles exist and
// are in force. The context bounds only the start. After an error nothing is left running; a gate that cannot be
// set gives a *GateError.
func Start(ctx context.Context, config Config) (*Server, error) {
	if config.Dir == "" {
		return nil, errors.New("the API server needs a folder for its data")
	}
	if config.Logger == nil {
		config.Logger = zap.NewNop()
	}
	starting.Lock()
	defer starting.Unlock()
	if err := setGates(config.FeatureGates, config.EmulatedVersion); err != nil {
		return nil, err
	}
	s := &Server{config: config, transport: inprocess.New()}
	s.onStop(s.transport.Close)
	if err := s.start(ctx); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

func (s *Server) start(ctx context.Context) (err error) {
	if s.etcd, err = s.openEtcd(ctx); err != nil {
		return fmt.Errorf("starting etcd: %w", err)
	}
	s.onStop(s.etcd.Stop)

	storage := store.Config{NewClient: s.etcd.GRPCClient, Shortcuts: s.config.Shortcuts, TrackFields: s.config.TrackFields, OnWrite: s.config.OnWrite}
	if s.config.Shortcuts {
		storage.NewClient = s.etcd.DirectClient
	}
	if s.store, err = store.New(storage); err != nil {
		return fmt.Errorf("connecting to etcd: %w", err)
	}
	s.onStop(s.store.Close)
	s.fence = fence.New(s.store.LastWrite)

	if s.certPEM, s.keyPEM, err = s.certificate(); err != nil {
		return fmt.Errorf("making a serving certificate: %w", err)
	}
	if s.listener, err = net.Listen("tcp4", "127.0.0.1:0"); err != nil {
		return fmt.Errorf("listening on loopback: %w", err)
	}
	s.onStop(func() { _ = s.listener.Close() }) // Already closed if the server ran.

	built, err := s.assemble(ctx)
	if err != nil {
		return fmt.Errorf("configuring the API server: %w", err)
	}
	if err := s.boot(ctx, built); err != nil {
		return fmt.Errorf("starting the API server: %w", err)
	}
	return nil
}

func (s *Server) onStop(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

// Stop ends the server and etcd, and with them all watches. It may be called more than once.
func (s *Server) Stop() {
	s.stopOnce.Do(func() {
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
	})
}

// ClientConfig returns a configuration for that identity, with protobuf and no rate limit. It uses the
// in-process transport if shortcuts are on. A service account's groups are added to it.
func (s *Server) ClientConfig(user string, groups ...string) *rest.Config {
	config := s.NetworkConfig(user, groups...)
	if s.config.Shortcuts {
		config.Transport, config.TLSClientConfig = s.transport, rest.TLSClientConfig{}
	}
	return config
}

// NetworkConfig is like ClientConfig, but always uses TLS over loopback, so another process can use it.
func (s *Server) NetworkConfig(user string, groups ...string) *rest.Config {
	return &rest.Config{
		Host:            "https://" + s.listener.Addr().String(),
		BearerToken:     s.tokens.For(user, groups),
		TLSClientConfig: rest.TLSClientConfig{CAData: slices.Clone(s.certPEM)},
		ContentConfig: rest.ContentConfig{
			ContentType:        runtime.ContentTypeProtobuf,
			AcceptContentTypes: runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON,
		},
		QPS:                -1,
		DisableCompression: true,
	}
}

// Compact drops etcd's history now. The server also does so by itself, every 10,000 writes. No informer has to
// list again either way.
func (s *Server) Compact(ctx context.Context) error { return s.store.Compact(ctx) }

// Shortcuts names the shortcuts in force. docs/admission.md describes them.
func (s *Server) Shortcuts() []string {
	if !s.config.Shortcuts {
		return nil
	}
	return slices.DeleteFunc([]string{
		"inProcessTransport", "inProcessStorage", "noRaft", "instantConsistentReads", "noManagedFields", "internedSlices",
		"noPriorityAndFairness", "leanFilters", "lazyOpenAPI",
	}, func(name string) bool { return name == "noManagedFields" && s.config.TrackFields })
}

// InternSlice makes the slice share its attribute, capacity and counter maps with equal ones in other slices, and
// in the server's watch cache. Call it from an informer's transform. The maps must not be changed afterwards.
func InternSlice(slice *resourcev1.ResourceSlice) { intern.Slice(slice) }

// Handle serves one more path, behind the server's authentication and authorization.
func (s *Server) Handle(path string, handler http.Handler) { s.paths.UnlistedHandle(path, handler) }
