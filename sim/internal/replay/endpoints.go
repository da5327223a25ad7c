package replay

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/fleetsim/fleetsim/nodes/endpoint"
	"github.com/fleetsim/fleetsim/sim/result"
)

// EndpointsPath takes a POST of node names as a JSON list, opens their endpoints and gives a list of
// result.Endpoints. An empty list stands for every node. A node that does not exist gives 422.
const EndpointsPath = "/fleetsim/endpoints"

// longestNodeList has room for the names of any fleet.
const longestNodeList = 16 << 20

func (r *run) serveEndpoints() error {
	server, err := r.cluster.NewEndpoints()
	if err != nil {
		return err
	}
	r.cluster.Server.Handle(EndpointsPath, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var names []string
		if request.Method != http.MethodPost || json.NewDecoder(http.MaxBytesReader(w, request.Body, longestNodeList)).Decode(&names) != nil {
			http.Error(w, "POST the nodes' names as a JSON list", http.StatusBadRequest)
			return
		}
		var addresses []endpoint.Address
		names, err := r.namesOrAll(names)
		if err == nil {
			addresses, err = server.Open(request.Context(), names...)
		}
		switch {
		case errors.Is(err, endpoint.ErrUnknownNode):
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		default:
			opened := make([]result.Endpoints, len(addresses))
			for i, a := range addresses {
				opened[i] = result.Endpoints{Node: a.Node, PodResourcesSocket: a.Socket, KubeletURL: a.URL, KubeletCAFile: a.CAFile}
			}
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(opened) // It fails only if the client has gone.
		}
	}))
	return nil
}

func (r *run) namesOrAll(names []string) ([]string, error) {
	if len(names) > 0 {
		return names, nil
	}
	nodes, err := r.cluster.Informers.Core().V1().Nodes().Lister().List(labels.Everything())
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	slices.Sort(names)
	return names, err
}
