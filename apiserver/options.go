package apiserver

import (
	"context"
	"net"

	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
	"k8s.io/kubernetes/pkg/controlplane/reconcilers"
	"k8s.io/kubernetes/pkg/kubeapiserver/authorizer/modes"

	"github.com/fleetsim/fleetsim/apiserver/internal/etcd"
)

// options returns what would be kube-apiserver's flags.
func (s *Server) options(ctx context.Context) (options.CompletedOptions, error) {
	o := options.NewServerRunOptions()
	address := s.listener.Addr().(*net.TCPAddr)
	o.GenericServerRunOptions.AdvertiseAddress = address.IP
	o.SecureServing.BindAddress = address.IP
	o.ServiceClusterIPRanges = "10.96.0.0/16"
	o.EndpointReconcilerType = string(reconcilers.NoneEndpointReconcilerType)
	o.AllowPrivileged = true // As every installer sets it.

	o.APIEnablement.RuntimeConfig = runtimeConfig()
	o.GenericServerRunOptions.RuntimeConfigEmulationForwardCompatible = s.config.EmulatedVersion != "" &&
		s.config.EmulatedVersion != emulatedVersions[len(emulatedVersions)-1]

	o.Etcd.StorageConfig.Transport.ServerList = []string{etcd.Endpoint}
	o.Etcd.StorageConfig.CompactionInterval = 0 // Package store compacts by revision.
	o.Etcd.StorageConfig.DBMetricPollInterval = 0
	// These checks would open connections only to report that etcd, in this process, is alive.
	o.Etcd.SkipHealthEndpoints = true

	if err := s.chooseSigner(o); err != nil {
		return options.CompletedOptions{}, err
	}
	o.Authentication.ServiceAccounts.Issuers = []string{"https://kubernetes.default.svc"}
	if err := s.trustPeer(o); err != nil {
		return options.CompletedOptions{}, err
	}
	o.Authentication.Anonymous.Allow = false
	o.Authorization.Modes = []string{modes.ModeRBAC}

	if s.config.Shortcuts {
		o.Features.EnablePriorityAndFairness = false
		o.GenericServerRunOptions.MaxRequestsInFlight, o.GenericServerRunOptions.MaxMutatingRequestsInFlight = 0, 0
		o.Etcd.StorageConfig.CountMetricPollPeriod = 0 // Only priority and fairness needs the counts.
	}

	// Complete would generate an RSA certificate for a port, so it sees none.
	o.SecureServing.BindPort = 0
	completed, err := s.complete(ctx, o)
	if err != nil {
		return completed, err
	}
	o.SecureServing.Listener, o.SecureServing.BindPort = s.listener, address.Port
	if o.SecureServing.ServerCert.GeneratedCert, err = dynamiccertificates.NewStaticCertKeyContent("fleetsim", s.certPEM, s.keyPEM); err != nil {
		return completed, err
	}
	return completed, utilerrors.NewAggregate(completed.Validate())
}
