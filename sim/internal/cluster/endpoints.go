package cluster

import (
	"path/filepath"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"

	"github.com/fleetsim/fleetsim/nodes/endpoint"
)

// NewEndpoints returns the server of the nodes' endpoints. Those only read the cluster, so the ledger need not follow them.
func (c *Cluster) NewEndpoints() (*endpoint.Server, error) {
	client, err := kubernetes.NewForConfig(c.Server.ClientConfig("fleetsim:nodes", user.SystemPrivilegedGroup))
	if err != nil {
		return nil, err
	}
	return endpoint.New(endpoint.Config{
		Client: client, Informers: c.shared, DRA: c.DRA, Failed: c.kubelet.Failed, Dir: filepath.Join(c.config.Dir, "nodes"),
	})
}
