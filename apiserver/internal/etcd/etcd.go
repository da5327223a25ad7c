// Package etcd runs a single-member etcd inside the process. Unless shared, it opens no socket: clients
// reach it through an in-memory pipe, so no other process can, and the length of the data path does not matter.
package etcd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"go.etcd.io/etcd/api/v3/version"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/test/bufconn"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/feature"
)

// Endpoint names the server in client configurations. It is never resolved: clients connect with Dial.
const Endpoint = "http://etcd.invalid:2379"

const (
	quotaBytes = 64 << 30
	pipeBytes  = 256 << 10
)

// Server is a running etcd.
type Server struct {
	etcd   *embed.Etcd
	grpc   *grpc.Server
	pipe   *bufconn.Listener
	logger *zap.Logger
	gate   raftGate
	// socket is set, with nothing else but the logger, for an etcd in another process.
	socket string
}

// Start returns once etcd, with its data under dir, accepts writes.
func Start(ctx context.Context, dir string, logger *zap.Logger) (*Server, error) {
	config := embed.NewConfig()
	config.Dir = dir
	config.ListenClientUrls, config.ListenPeerUrls = nil, nil
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(logger)
	config.UnsafeNoFsync = true
	config.QuotaBackendBytes = quotaBytes
	// The only member elects itself on its first ticks.
	config.TickMs, config.ElectionMs = 10, 50

	embedded, err := embed.StartEtcd(config)
	if err != nil {
		return nil, err
	}
	s := &Server{etcd: embedded, pipe: bufconn.Listen(pipeBytes), logger: logger}
	// Left to gRPC's default, the server hangs up on the API server's keepalive pings.
	pings := grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: embed.DefaultGRPCKeepAliveMinTime})
	s.grpc = v3rpc.Server(embedded.Server, nil, s.gate.intercept, pings)
	go func() { _ = s.grpc.Serve(s.pipe) }() // Ends only when Stop closes the pipe.
	if err := s.awaitReady(ctx); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

func (s *Server) awaitReady(ctx context.Context) error {
	select {
	case <-s.etcd.Server.ReadyNotify():
	case <-s.etcd.Server.StopNotify():
		return errors.New("etcd stopped while starting")
	case <-ctx.Done():
		return ctx.Err()
	}
	return announceFeatures(ctx)
}

func announceFeatures(ctx context.Context) error {
	// Until k8s.io/apiserver/pkg/storage/feature/feature_support_checker.go has probed an endpoint, streaming
	// lists are refused. An in-process client has no endpoint to probe, and the probe signals nothing.
	checker := feature.DefaultFeatureSupportChecker
	checker.CheckClient(context.WithoutCancel(ctx), linkedVersion{}, storage.RequestWatchProgress)
	err := wait.PollUntilContextCancel(ctx, time.Millisecond, true, func(context.Context) (bool, error) {
		return checker.Supports(storage.RequestWatchProgress), nil
	})
	if err != nil {
		return fmt.Errorf("probing watch progress: %w", err)
	}
	return nil
}

// linkedVersion answers the feature probe with the version of etcd in this binary.
type linkedVersion struct{}

func (linkedVersion) Endpoints() []string { return []string{Endpoint} }

func (linkedVersion) Status(context.Context, string) (*clientv3.StatusResponse, error) {
	return &clientv3.StatusResponse{Version: version.Version}, nil
}

// Dial connects to the gRPC server, whatever the address.
func (s *Server) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	if s.socket != "" {
		return new(net.Dialer).DialContext(ctx, "unix", s.socket)
	}
	return s.pipe.DialContext(ctx)
}

// GRPCClient returns the client that a stock API server uses.
func (s *Server) GRPCClient() (*kubernetes.Client, error) {
	dial := func(ctx context.Context, _ string) (net.Conn, error) { return s.Dial(ctx, "", "") }
	return kubernetes.New(clientv3.Config{
		Endpoints:   []string{Endpoint},
		DialOptions: []grpc.DialOption{grpc.WithContextDialer(dial)},
		Logger:      s.logger,
	})
}

// DirectClient returns a client that calls etcd's store without gRPC and, where it can, without raft.
func (s *Server) DirectClient() (*kubernetes.Client, error) {
	client := &kubernetes.Client{Client: v3client.New(s.etcd.Server)}
	client.Lease = gatedLeases{Lease: client.Lease, gate: &s.gate}
	client.Kubernetes = &directKV{Interface: client, store: s.etcd.Server.KV(), gate: &s.gate}
	return client, nil
}

// Stop ends etcd. Its data stays on disk.
func (s *Server) Stop() {
	if s.socket != "" {
		return
	}
	s.grpc.Stop()
	s.etcd.Close()
}
