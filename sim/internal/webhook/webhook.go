// Package webhook is the policy library's rival: an HTTPS admission webhook on loopback that makes the same
// changes in plain Go.
package webhook

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
)

// Config describes a webhook.
type Config struct {
	// Name is the webhook's, which Kubernetes wants to have three parts, and that of its configuration.
	Name string
	// Policies are the library policies whose work it does, in one call.
	Policies []string
	// Namespace, if set, is the only one whose pods are sent to it.
	Namespace     string
	Delay         time.Duration
	Timeout       time.Duration
	FailurePolicy registrationv1.FailurePolicyType
	// NamespaceLabels stands for the cache of namespaces that such a webhook keeps.
	NamespaceLabels func(ctx context.Context, namespace string) (map[string]string, error)
}

// Health is how a webhook treats calls.
type Health int32

// The states of health.
const (
	Healthy Health = iota
	// Down closes the connection. The port stays ours, so that no other program can be called in its place.
	Down
	// Hanging answers nothing until the caller gives up.
	Hanging
)

// Server is a running webhook.
type Server struct {
	config    Config
	mutations []mutation
	address   netip.AddrPort
	certPEM   []byte
	http      *http.Server
	health    atomic.Int32
}

// Start returns a webhook that is listening.
func Start(config Config) (*Server, error) {
	s := &Server{config: config}
	for _, name := range config.Policies {
		if mutations[name] == nil {
			return nil, fmt.Errorf("the library has no policy %q", name)
		}
		s.mutations = append(s.mutations, mutations[name])
	}
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, err
	}
	// The API server speaks HTTP/1.1 to every webhook but one on its own machine, so HTTP/2 is not offered.
	listener, err := tls.Listen("tcp4", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12})
	if err != nil {
		return nil, err
	}
	s.address, s.certPEM = listener.Addr().(*net.TCPAddr).AddrPort(), certPEM
	s.http = &http.Server{Handler: http.HandlerFunc(s.serve), ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = s.http.Serve(listener) }() // Ends only with Close.
	return s, nil
}

// Address is where the webhook listens.
func (s *Server) Address() netip.AddrPort { return s.address }

// SetHealth holds for the calls that come after it, and reports whether it changed anything.
func (s *Server) SetHealth(health Health) bool { return s.health.Swap(int32(health)) != int32(health) }

// Close ends the webhook and its connections.
func (s *Server) Close() error { return s.http.Close() }

// Configuration is the object that has the API server send it pod creates.
func (s *Server) Configuration() *registrationv1.MutatingWebhookConfiguration {
	hook := registrationv1.MutatingWebhook{
		Name:         s.config.Name,
		ClientConfig: registrationv1.WebhookClientConfig{URL: new("https://" + s.address.String()), CABundle: s.certPEM},
		Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create},
			Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
		}},
		FailurePolicy: &s.config.FailurePolicy, TimeoutSeconds: new(int32(s.config.Timeout / time.Second)),
		SideEffects: new(registrationv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
	}
	if s.config.Namespace != "" {
		hook.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.config.Namespace}}
	}
	return &registrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: s.config.Name}, Webhooks: []registrationv1.MutatingWebhook{hook}}
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	health := Health(s.health.Load())
	// Only once the body is read does net/http notice that a caller has given up.
	body, err := io.ReadAll(r.Body)
	if health == Hanging {
		<-r.Context().Done()
	}
	if err != nil || health != Healthy {
		panic(http.ErrAbortHandler)
	}
	if s.config.Delay > 0 {
		select {
		case <-time.After(s.config.Delay):
		case <-r.Context().Done():
			return
		}
	}
	answer, err := s.review(r.Context(), body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer) // It fails only if the caller has gone.
}

// review decodes the request and the pod in turn, as webhook frameworks do.
func (s *Server) review(ctx context.Context, body []byte) (*admissionv1.AdmissionReview, error) {
	review := admissionv1.AdmissionReview{}
	if err := json.Unmarshal(body, &review); err != nil {
		return nil, err
	}
	request := review.Request
	if request == nil {
		return nil, fmt.Errorf("the %s has no request", review.Kind)
	}
	var pod corev1.Pod
	if err := json.Unmarshal(request.Object.Raw, &pod); err != nil {
		return nil, err
	}
	labels, err := s.config.NamespaceLabels(ctx, request.Namespace)
	if err != nil {
		return nil, err
	}
	var patch []addition
	for _, mutate := range s.mutations {
		patch = append(patch, mutate(&pod, labels)...)
	}
	response := &admissionv1.AdmissionResponse{UID: request.UID, Allowed: true}
	if len(patch) > 0 {
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		response.Patch, err = json.Marshal(patch)
	}
	return &admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response}, err
}
