package endpoint

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/kubelet/apis/podresources"
)

// headerTimeout only sheds connections that never send a request.
const headerTimeout = time.Minute

// node is one node whose endpoints are open.
type node struct {
	server  *Server
	address Address
	socket  net.Listener
	port    net.Listener
	grpc    *grpc.Server
	https   *http.Server
}

func (s *Server) start(ctx context.Context, name, folder string) (_ *node, err error) {
	n := &node{server: s, address: Address{Node: name, Socket: filepath.Join(folder, podresources.Socket+".sock"), CAFile: s.caFile()}}
	if len(n.address.Socket) >= len(syscall.RawSockaddrUnix{}.Path) {
		return nil, fmt.Errorf("%s is too long for a socket: set TMPDIR to a shorter folder", n.address.Socket)
	}
	if err := os.Mkdir(folder, 0o700); err != nil {
		return nil, err
	}
	if err := n.listen(ctx); err != nil {
		return nil, errors.Join(err, os.RemoveAll(folder))
	}
	n.address.URL = "https://" + n.port.Addr().String()
	n.grpc = n.podResourcesServer(ctx)
	n.https = &http.Server{
		Handler: n.kubeletHandler(), ReadHeaderTimeout: headerTimeout, ErrorLog: klog.NewStandardLogger("INFO"),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{*s.certificate}, MinVersion: tls.VersionTLS12},
	}
	logger := klog.FromContext(ctx).WithValues("node", name)
	go func() { logger.V(1).Info("The PodResources socket has closed", "reason", n.grpc.Serve(n.socket)) }()
	go func() { logger.V(1).Info("The kubelet port has closed", "reason", n.https.ServeTLS(n.port, "", "")) }()
	return n, nil
}

func (n *node) listen(ctx context.Context) (err error) {
	var config net.ListenConfig
	if n.socket, err = config.Listen(ctx, "unix", n.address.Socket); err != nil {
		return err
	}
	if err = os.Chmod(n.address.Socket, 0o600); err == nil {
		n.port, err = config.Listen(ctx, "tcp4", net.JoinHostPort(loopback, "0"))
	}
	if err != nil {
		return errors.Join(err, n.socket.Close())
	}
	return nil
}

func (n *node) stop() {
	n.grpc.Stop()
	// A server that had not begun to serve leaves its listener open. Otherwise these are closed already.
	_, _, _ = n.https.Close(), n.socket.Close(), n.port.Close()
	_ = os.Remove(filepath.Dir(n.address.Socket)) // Server.Close removes what is left.
}

// GetPods lists the pods that are bound to the node, oldest first.
func (n *node) GetPods() []*corev1.Pod {
	indexed, _ := n.server.pods.ByIndex(podsByNode, n.address.Node) // It fails only for an index that was not added.
	pods := make([]*corev1.Pod, 0, len(indexed))
	for _, obj := range indexed {
		if pod, ok := obj.(*corev1.Pod); ok {
			pods = append(pods, pod)
		}
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return pods
}

// allocatable is empty once the node has been deleted.
func (n *node) allocatable() corev1.ResourceList {
	object, err := n.server.nodes.Get(n.address.Node)
	if err != nil {
		return nil
	}
	return object.Status.Allocatable
}

// failure is why the node cannot answer, or "".
func (n *node) failure() string {
	if failed := n.server.config.Failed; failed != nil && failed(n.address.Node) {
		return "node " + n.address.Node + " has failed"
	}
	return ""
}
