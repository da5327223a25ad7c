package apiserver

import (
	"context"
	"fmt"
	"net"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/server/egressselector"
)

const noConnections = "the simulated API server makes no outgoing connections"

// egress gives the server its only dialers. Webhooks, conversion webhooks, aggregated APIs, kubelets and proxied
// pods are all at addresses from users' objects, and a manifest must not make the simulator call anything.
func (s *Server) egress() *egressselector.EgressSelector {
	return egressselector.NewEgressSelectorWithMap(map[egressselector.EgressType]utilnet.DialFunc{
		egressselector.Etcd:         s.etcd.Dial,
		egressselector.ControlPlane: s.dialControlPlane,
		egressselector.Cluster:      refuseDial,
	})
}

func refuseDial(_ context.Context, _, address string) (net.Conn, error) {
	return nil, fmt.Errorf("not dialing %s: %s", address, noConnections)
}

// withoutNodeProxy refuses early, because k8s.io/kubernetes/pkg/registry/core/node/strategy.go looks a node's
// name up in DNS before it comes to the dialer.
func withoutNodeProxy(next http.Handler, serializer runtime.NegotiatedSerializer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if info, ok := request.RequestInfoFrom(r.Context()); ok && info.APIGroup == "" && info.Resource == "nodes" && info.Subresource == "proxy" {
			responsewriters.ErrorNegotiated(apierrors.NewServiceUnavailable(noConnections), serializer, schema.GroupVersion{Version: "v1"}, w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}
