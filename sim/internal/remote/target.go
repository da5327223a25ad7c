// Package remote lets a scenario play on somebody else's control plane, and leave it as it was.
//
// Survey refuses what cannot be done there. Every request of the run then passes a guard, which
// labels what is created and protects what is not labelled. Remove deletes by that label.
package remote

import (
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// RunLabel marks every object that a run creates. It is also the key of the taint that keeps other pods off its nodes.
const RunLabel = "fleetsim.io/run"

// DefaultQuiet outlasts kube-scheduler's longest back-off.
const DefaultQuiet = 11 * time.Second

// requestTimeout bounds the requests before and after a run, so that a silent server cannot hang either.
const requestTimeout = time.Minute

// Target is one run's way into a control plane. It survives a JSON round trip.
type Target struct {
	Kubeconfig []byte
	// Run is the value of RunLabel.
	Run string
	// Quiet is how long nothing must change for the cluster to count as settled.
	Quiet time.Duration

	// Survey sets the API server's Version, and Shared if the cluster has nodes or pods of its own.
	Version string
	Shared  bool
}

// ReadKubeconfig reads that file and no other: neither $KUBECONFIG, nor ~/.kube, nor a pod's service account.
// It reads it once, since it may be a pipe.
func ReadKubeconfig(path string) ([]byte, error) {
	data, err := readKubeconfig(path)
	if err != nil {
		return nil, source.Problems{{Position: source.Position{File: "--against"}, Cause: fmt.Sprintf("%s is not a usable kubeconfig: %v", path, err),
			Fix: "name a file whose current-context is the cluster, such as the output of `kwokctl get kubeconfig`"}}
	}
	return data, nil
}

func readKubeconfig(path string) ([]byte, error) {
	config, err := clientcmd.LoadFromFile(filepath.Clean(path))
	if err != nil {
		return nil, err
	}
	if config.CurrentContext == "" {
		return nil, errors.New("it has no current-context")
	}
	if err := clientcmdapi.MinifyConfig(config); err != nil {
		return nil, err
	}
	if err := errors.Join(clientcmd.ResolveLocalPaths(config), clientcmd.ConfirmUsable(*config, "")); err != nil {
		return nil, err
	}
	return clientcmd.Write(*config)
}

// NewTarget starts a run with a label of its own.
func NewTarget(kubeconfig []byte, quiet time.Duration) *Target {
	return &Target{Kubeconfig: kubeconfig, Run: strings.ToLower(rand.Text()[:10]), Quiet: quiet}
}

// Selector selects what the run created.
func (t *Target) Selector() string { return RunLabel + "=" + t.Run }

// Patience replaces Quiet while a node or a pod is still waiting for the cluster to get to it.
func (t *Target) Patience() time.Duration { return max(time.Minute, 6*t.Quiet) }

// config has no guard.
func (t *Target) config() (*rest.Config, error) {
	config, err := clientcmd.RESTConfigFromKubeConfig(t.Kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS, config.ContentType, config.WarningHandler = -1, runtime.ContentTypeProtobuf, rest.NoWarnings{}
	config.UserAgent = "fleetsim"
	return config, nil
}
