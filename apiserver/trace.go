package apiserver

import (
	"crypto/rand"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetsim/fleetsim/apiserver/internal/policy"
)

const traceHeader = "Fleetsim-Trace"

// PolicyStep is one evaluation of an admission policy whose rules and binding selected the request.
// There is one for each binding, parameter and pass.
type PolicyStep struct {
	Policy string
	// Repeated marks the steps of a policy that the order names twice in a row, the second time.
	Validating, Repeated bool
	// Matched means that the match conditions held.
	Matched bool
	// Before and After are set for a mutating policy that matched.
	Before, After runtime.Object
	// Errors are the expressions and patches that failed, whatever the failurePolicy made of that.
	// Violations are the messages of the validations that were false, whatever the binding made of that.
	Errors, Violations []string
}

// TracePolicies marks a request that is about to be sent to this server. Its mutating policies run by name, and
// those in order after them, in that order. Call finish once the response has come.
func (s *Server) TracePolicies(request *http.Request, order []string) (finish func() []PolicyStep) {
	id, trace := rand.Text(), &policy.Trace{Order: order}
	request.Header.Set(traceHeader, id)
	s.traces.Store(id, trace)
	return func() (steps []PolicyStep) {
		s.traces.Delete(id)
		for _, step := range trace.Steps() {
			steps = append(steps, PolicyStep(step))
		}
		return steps
	}
}

func (s *Server) withTraces(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if trace, ok := s.traces.Load(r.Header.Get(traceHeader)); ok {
			r = r.WithContext(policy.WithTrace(r.Context(), trace.(*policy.Trace)))
		}
		next.ServeHTTP(w, r)
	})
}
