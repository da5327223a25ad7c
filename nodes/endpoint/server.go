// Package endpoint serves what a kubelet offers to the agents on its node: the PodResources API on a
// Unix socket, and an HTTPS port that asks the API server who may use it. A node costs nothing until it is opened.
package endpoint

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	resourcelisters "k8s.io/client-go/listers/resource/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/cert"
)

const (
	loopback   = "127.0.0.1"
	podsByNode = "endpoint/nodeName"
)

// ErrUnknownNode marks a request for a node that the cluster does not have.
var ErrUnknownNode = errors.New("the cluster has no such node")

// Config configures New.
type Config struct {
	// Client creates TokenReviews and SubjectAccessReviews.
	Client kubernetes.Interface
	// Informers supplies pods, nodes and claims. The caller starts it, and waits for it before Open.
	Informers informers.SharedInformerFactory
	// DRA says that the API server has resource.k8s.io/v1.
	DRA bool
	// Failed, if set, says that a node is down. Its endpoints then refuse every request.
	Failed func(node string) bool
	// Dir is made at the first Open, and removed by Close. A socket's path is limited to about 100 bytes, so keep it short.
	Dir string
}

// Address says how to reach one node.
type Address struct {
	Node string
	// Socket is the path of the PodResources socket, which has its folder to itself.
	Socket string
	// URL is that of the kubelet, whose certificate the PEM in CAFile verifies.
	URL, CAFile string
}

// Server holds the endpoints of the nodes that have been opened.
type Server struct {
	config Config
	pods   cache.Indexer
	nodes  corelisters.NodeLister
	claims resourcelisters.ResourceClaimLister
	guard  *guard

	// mu guards the fields below it. Requests never take it.
	mu          sync.Mutex
	open        map[string]*node
	folders     int
	certificate *tls.Certificate
	closed      bool
}

// New returns a server that listens on nothing yet.
func New(config Config) (*Server, error) {
	if config.Client == nil || config.Informers == nil || config.Dir == "" {
		return nil, errors.New("making the nodes' endpoints: Client, Informers and Dir are required")
	}
	pods, nodes := config.Informers.Core().V1().Pods().Informer(), config.Informers.Core().V1().Nodes()
	s := &Server{config: config, pods: pods.GetIndexer(), nodes: nodes.Lister(), open: map[string]*node{}}
	if config.DRA {
		s.claims = config.Informers.Resource().V1().ResourceClaims().Lister()
	}
	indexErr := pods.AddIndexers(cache.Indexers{podsByNode: func(obj any) ([]string, error) {
		if pod, ok := obj.(*corev1.Pod); ok && pod.Spec.NodeName != "" {
			return []string{pod.Spec.NodeName}, nil
		}
		return nil, nil
	}})
	_, handlerErr := nodes.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: s.nodeDeleted})
	var guardErr error
	s.guard, guardErr = newGuard(config.Client)
	if err := errors.Join(indexErr, handlerErr, guardErr); err != nil {
		return nil, fmt.Errorf("making the nodes' endpoints: %w", err)
	}
	return s, nil
}

// Open starts the endpoints of those nodes that have none yet. They last until the node is deleted.
// After an error, none of them is left open. The context only supplies a logger.
func (s *Server) Open(ctx context.Context, names ...string) ([]Address, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		if _, err := s.nodes.Get(name); err != nil {
			return nil, fmt.Errorf("%w: %q", ErrUnknownNode, name)
		}
	}
	if err := s.prepare(); err != nil {
		return nil, fmt.Errorf("preparing the nodes' endpoints: %w", err)
	}
	var opened []string
	addresses := make([]Address, 0, len(names))
	for _, name := range names {
		if s.open[name] == nil {
			// A folder is numbered, since a node's name can be longer than a socket's whole path.
			s.folders++
			n, err := s.start(ctx, name, filepath.Join(s.config.Dir, strconv.Itoa(s.folders)))
			if err != nil {
				s.shut(opened...)
				return nil, fmt.Errorf("opening the endpoints of node %s: %w", name, err)
			}
			s.open[name], opened = n, append(opened, name)
		}
		addresses = append(addresses, s.open[name].address)
	}
	return addresses, nil
}

func (s *Server) caFile() string { return filepath.Join(s.config.Dir, "ca.crt") }

// prepare makes one certificate for all nodes, in the way that a kubelet without one does.
func (s *Server) prepare() error {
	if s.closed {
		return os.ErrClosed
	}
	if s.certificate != nil {
		return nil
	}
	chain, key, err := cert.GenerateSelfSignedCertKey(loopback, nil, nil)
	if err != nil {
		return err
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return err
	}
	if err := os.Mkdir(s.config.Dir, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(s.caFile(), chain, 0o600); err != nil {
		return errors.Join(err, os.RemoveAll(s.config.Dir))
	}
	s.certificate = &certificate
	return nil
}

func (s *Server) shut(names ...string) {
	for _, name := range names {
		if n := s.open[name]; n != nil {
			n.stop()
			delete(s.open, name)
		}
	}
}

func (s *Server) nodeDeleted(obj any) {
	name, err := cache.DeletionHandlingObjectToName(obj)
	if err != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shut(name.Name)
}

// Close ends every endpoint and removes its files.
func (s *Server) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for name := range s.open {
		s.shut(name)
	}
	if s.certificate == nil {
		return nil
	}
	return os.RemoveAll(s.config.Dir)
}
