package endpoint

import (
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/server/options"
	"k8s.io/client-go/kubernetes"
	kubeletserver "k8s.io/kubernetes/pkg/kubelet/server"
)

// guard is a kubelet's webhook authentication and authorization, as cmd/kubelet/app/auth.go builds them.
// It caches nothing, so that a test sees a change of RBAC at once.
type guard struct {
	authenticator authenticator.Request
	authorizer    authorizer.Authorizer
}

func newGuard(client kubernetes.Interface) (*guard, error) {
	tokens, _, err := authenticatorfactory.DelegatingAuthenticatorConfig{
		TokenAccessReviewClient: client.AuthenticationV1(), WebhookRetryBackoff: options.DefaultAuthWebhookRetryBackoff(),
	}.New()
	if err != nil {
		return nil, err
	}
	reviews, err := authorizerfactory.DelegatingAuthorizerConfig{
		SubjectAccessReviewClient: client.AuthorizationV1(), WebhookRetryBackoff: options.DefaultAuthWebhookRetryBackoff(),
	}.New()
	return &guard{tokens, reviews}, err
}

// protect answers as InstallAuthFilter in pkg/kubelet/server/server.go does. That filter comes only with
// upstream's handlers, whose /configz and /metrics belong to the process and not to a node.
func (g *guard) protect(node string, next http.Handler) http.Handler {
	rules := kubeletserver.NewNodeAuthorizerAttributesGetter(types.NodeName(node))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, ok, err := g.authenticator.AuthenticateRequest(r)
		if err != nil || !ok {
			http.Error(w, "Unauthorized", http.StatusUnauthorized)
			return
		}
		var asked string
		var refused []string
		for _, question := range rules.GetRequestAttributes(r.Context(), caller.User, r) {
			asked = fmt.Sprintf("user=%s, verb=%s, resource=%s", caller.User.GetName(), question.GetVerb(), question.GetResource())
			switch decision, _, err := g.authorizer.Authorize(r.Context(), question); {
			case err != nil:
				http.Error(w, fmt.Sprintf("Authorization error (%s, subresource=%s)", asked, question.GetSubresource()), http.StatusInternalServerError)
				return
			case decision == authorizer.DecisionAllow:
				next.ServeHTTP(w, r)
				return
			}
			refused = append(refused, question.GetSubresource())
		}
		http.Error(w, fmt.Sprintf("Forbidden (%s, subresource(s)=%v)", asked, refused), http.StatusForbidden)
	})
}
