package apiserver

import (
	"context"
	"fmt"
	"path/filepath"

	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"

	"github.com/fleetsim/fleetsim/apiserver/internal/credentials"
)

// chooseSigner says who signs service account tokens: the external signer, or the server with a new key.
func (s *Server) chooseSigner(o *options.ServerRunOptions) error {
	if s.config.SignerSocket != "" {
		o.ServiceAccountSigningEndpoint = s.config.SignerSocket
		return nil
	}
	const name = "service-accounts.key"
	key := filepath.Join(s.config.Dir, name)
	if s.config.Pair.joins() {
		key = s.config.Pair.file(name)
	} else if err := credentials.WriteSigningKey(key); err != nil {
		return fmt.Errorf("writing the signing key: %w", err)
	}
	o.ServiceAccountSigningKeyFile, o.Authentication.ServiceAccounts.KeyFiles = key, []string{key}
	return nil
}

// complete gives upstream a context that outlives the start, since the connection to the signer ends with it.
func (s *Server) complete(ctx context.Context, o *options.ServerRunOptions) (options.CompletedOptions, error) {
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	s.onStop(end)
	defer context.AfterFunc(ctx, end)()
	return o.Complete(life)
}
