package etcd

import (
	"context"
	"fmt"
	"net"
	"os"

	"go.uber.org/zap"
)

// Share also serves gRPC on a Unix socket. etcd asks for no credentials, so the socket's folder must be private.
func (s *Server) Share(socket string) error {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return fmt.Errorf("%w (if the path is too long for a socket, set TMPDIR to a shorter one)", err)
	}
	go func() { _ = s.grpc.Serve(listener) }() // Ends only with Stop.
	return os.Chmod(socket, 0o600)
}

// Join stands for the etcd that another process shares. It has no DirectClient, and Stop leaves it running.
func Join(ctx context.Context, socket string, logger *zap.Logger) (*Server, error) {
	if _, err := os.Stat(socket); err != nil {
		return nil, err
	}
	return &Server{socket: socket, logger: logger}, announceFeatures(ctx)
}
