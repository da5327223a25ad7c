// Package credentials makes one server's keys and tokens. All are new for each server, and the keys are ECDSA,
// because an RSA key takes a tenth of a second to generate.
package credentials

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// ServingCertificate returns a self-signed certificate for the loopback address, and its key, as PEM.
func ServingCertificate() (certPEM, keyPEM []byte, err error) {
	return selfSigned("fleetsim", x509.ExtKeyUsageServerAuth)
}

func selfSigned(name string, usage x509.ExtKeyUsage, hosts ...string) (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		DNSNames:              hosts,
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(1, 0, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{usage},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, nil, err
	}
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der}), keyPEM, err
}

// WriteSigningKey writes a key for service account tokens that only its owner can read.
func WriteSigningKey(path string) error {
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	return keyutil.WriteKey(path, key)
}

// Tokens issues bearer tokens and authenticates them. The zero value is ready for use.
type Tokens struct {
	mu         sync.RWMutex
	byIdentity map[string]string
	users      map[string]user.Info
}

// For returns the identity's token. It adds the groups that a real authenticator would.
func (t *Tokens) For(name string, groups []string) string {
	groups = append(slices.Clone(groups), user.AllAuthenticated)
	if namespace, _, err := serviceaccount.SplitUsername(name); err == nil {
		groups = append(groups, serviceaccount.MakeGroupNames(namespace)...)
	}
	slices.Sort(groups)
	groups = slices.Compact(groups)
	identity := fmt.Sprintf("%q%q", name, groups)

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.users == nil {
		t.byIdentity, t.users = map[string]string{}, map[string]user.Info{}
	}
	token, ok := t.byIdentity[identity]
	if !ok {
		token = rand.Text()
		t.byIdentity[identity], t.users[token] = token, &user.DefaultInfo{Name: name, Groups: groups}
	}
	return token
}

// AuthenticateToken implements authenticator.Token.
func (t *Tokens) AuthenticateToken(_ context.Context, token string) (*authenticator.Response, bool, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	info, ok := t.users[token]
	if !ok {
		return nil, false, nil
	}
	return &authenticator.Response{User: info}, true, nil
}
