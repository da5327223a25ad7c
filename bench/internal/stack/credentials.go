package stack

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// The files in the stack's folder, which is every component's working directory.
const (
	certFile       = "serving.crt"
	keyFile        = "serving.key"
	signingKeyFile = "service-accounts.key"
	tokenFile      = "tokens.csv"
	kubeconfigFile = "kubeconfig"
)

// writeCredentials makes one administrator for all components, as kwokctl does.
func writeCredentials(dir, address string) error {
	certificate, key, certErr := cert.GenerateSelfSignedCertKey(loopback, nil, nil)
	signingKey, keyErr := keyutil.MakeEllipticPrivateKeyPEM()
	token := rand.Text()
	kubeconfig, configErr := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"stock": {Server: "https://" + address, CertificateAuthorityData: certificate}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"admin": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"stock": {Cluster: "stock", AuthInfo: "admin"}},
		CurrentContext: "stock",
	})
	err := errors.Join(certErr, keyErr, configErr)
	for name, data := range map[string][]byte{
		certFile: certificate, keyFile: key, signingKeyFile: signingKey, kubeconfigFile: kubeconfig,
		tokenFile: fmt.Appendf(nil, "%s,admin,admin,system:masters\n", token),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	return err
}
