package credentials

import (
	"crypto/x509"
	"errors"
	"os"
)

// ProxyName is the client's name when one server passes a request to another.
const ProxyName = "fleetsim-peer-proxy"

// WritePeerCertificates writes what two servers need to trust each other. Each certificate is its own authority.
func WritePeerCertificates(servingCert, servingKey, proxyCert, proxyKey string) error {
	write := func(certFile, keyFile, name string, usage x509.ExtKeyUsage, hosts ...string) error {
		certPEM, keyPEM, err := selfSigned(name, usage, hosts...)
		if err != nil {
			return err
		}
		return errors.Join(os.WriteFile(certFile, certPEM, 0o600), os.WriteFile(keyFile, keyPEM, 0o600))
	}
	// k8s.io/kubernetes/pkg/controlplane/apiserver/peer.go expects this name of every peer.
	return errors.Join(
		write(servingCert, servingKey, "fleetsim", x509.ExtKeyUsageServerAuth, "kubernetes.default.svc"),
		write(proxyCert, proxyKey, ProxyName, x509.ExtKeyUsageClientAuth))
}
