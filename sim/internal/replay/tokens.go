package replay

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/signer"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// signerSocket is empty where the API server signs for itself.
func (r *run) signerSocket() string {
	if r.Scenario.Cluster.Signer == nil {
		return ""
	}
	return cmp.Or(r.Scenario.Cluster.Signer.Socket, filepath.Join(r.Dir, "signer"))
}

// startSigner starts the built-in signer, or tries the user's, for which upstream would wait a minute.
func (r *run) startSigner(ctx context.Context) (err error) {
	chosen := r.Scenario.Cluster.Signer
	if chosen == nil {
		return nil
	}
	if chosen.Socket == "" {
		if r.signer, err = signer.Start(r.signerSocket(), chosen.Delay); err != nil {
			return fmt.Errorf("starting the token signer: %w", err)
		}
		return nil
	}
	connection, err := new(net.Dialer).DialContext(ctx, "unix", chosen.Socket)
	if err != nil {
		return signerProblem(chosen, err)
	}
	return connection.Close()
}

func signerProblem(chosen *scenario.Signer, err error) error {
	return source.Problems{{
		Position: chosen.Position, Cause: "the signer does not answer as it should: " + err.Error(),
		Fix: "start it first, serving v1.ExternalJWTSigner of k8s.io/externaljwt on that Unix socket",
	}}
}

func (r *run) rotateKey(rotation *scenario.KeyRotation) (detail string, err error) {
	id, err := r.signer.Rotate(rotation.DropOld)
	if rotation.DropOld {
		return id + " signs, and the old keys are dropped", err
	}
	return id + " signs", err
}

// requestTokens has each token reviewed only once, since the API server caches a success. Every other one is
// reviewed at once, which tries a new key, and the rest after the last request, which tries the old keys.
func (p *realPlayer) requestTokens() error {
	tokens, observer := make([]string, p.Scenario.Tokens.Count), p.cluster.Observer
	accounts := p.cluster.Admin.CoreV1().ServiceAccounts(metav1.NamespaceDefault)
	err := p.pace(*p.Scenario.Tokens, func(i int, due time.Time) {
		issued, err := accounts.CreateToken(p.ctx, "default", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
		record := event.Token{Duration: time.Since(due), Failed: err != nil}
		if p.ctx.Err() != nil {
			return
		}
		if err != nil {
			observer.Find("tokenError", "a token request failed: "+err.Error())
		} else {
			tokens[i], record.Key = issued.Status.Token, keyOf(issued.Status.Token)
		}
		observer.Emit(event.Record{Token: &record})
		if i%2 == 1 {
			p.reviewToken(tokens[i], false)
		}
	})
	var newest string
	for _, token := range tokens {
		newest = cmp.Or(keyOf(token), newest)
	}
	for i := 0; i < len(tokens) && p.ctx.Err() == nil; i += 2 {
		p.reviewToken(tokens[i], keyOf(tokens[i]) != newest)
	}
	return err
}

func (p *realPlayer) reviewToken(token string, oldKey bool) {
	if token == "" {
		return
	}
	review, err := p.cluster.Admin.AuthenticationV1().TokenReviews().Create(p.ctx,
		&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
	if err != nil {
		p.fail(fmt.Errorf("reviewing a token: %w", err))
		return
	}
	if !review.Status.Authenticated {
		p.cluster.Observer.Find("tokenError", fmt.Sprintf("a token signed by %s was refused: %s", keyOf(token), review.Status.Error))
	}
	p.cluster.Observer.Emit(event.Record{TokenReview: &event.TokenReview{Verified: review.Status.Authenticated, OldKey: oldKey}})
}

// keyOf reads the key's ID from a token's header.
func keyOf(token string) string {
	encoded, _, _ := strings.Cut(token, ".")
	var header struct {
		Key string `json:"kid"`
	}
	if text, err := base64.RawURLEncoding.DecodeString(encoded); err != nil || json.Unmarshal(text, &header) != nil {
		return ""
	}
	return header.Key
}
