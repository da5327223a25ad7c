package trial

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/fleetsim/fleetsim/apiserver"
)

// client sends JSON as it was written. client-go would decode it, retry, and part a request from its warnings.
type client struct {
	server *apiserver.Server
	host   string
	http   *http.Client
}

func newClient(server *apiserver.Server, user string, groups ...string) (*client, error) {
	config := server.ClientConfig(user, groups...)
	httpClient, err := rest.HTTPClientFor(config)
	return &client{server, config.Host, httpClient}, err
}

// resource is where the objects of a kind go.
type resource struct {
	schema.GroupVersionResource
	namespaced bool
}

func (r resource) path(namespace string) string {
	path := "/apis/" + r.Group + "/" + r.Version
	if r.Group == "" {
		path = "/api/" + r.Version
	}
	if r.namespaced {
		path += "/namespaces/" + url.PathEscape(namespace)
	}
	return path + "/" + r.Resource
}

// request is a create, unless it has a method.
type request struct {
	client       *client
	method, path string
	body         []byte
	// lenient lets unknown fields pass, and persist makes it more than a dry run.
	lenient, persist bool
	// order is that of the mutating policies.
	order []string
}

// answer is what the server made of a request.
type answer struct {
	// refusal is nil if the request succeeded. Otherwise there is no body.
	refusal  *metav1.Status
	body     []byte
	warnings []string
	steps    []apiserver.PolicyStep
}

func (r request) send(ctx context.Context) (answer, error) {
	query := url.Values{"fieldManager": {"fleetsim"}, "fieldValidation": {metav1.FieldValidationStrict}}
	if r.lenient {
		query.Set("fieldValidation", metav1.FieldValidationIgnore)
	}
	if !r.persist {
		query.Set("dryRun", metav1.DryRunAll)
	}
	method, contentType := r.method, runtime.ContentTypeJSON
	switch method {
	case "":
		method = http.MethodPost
	case http.MethodPatch:
		contentType = "application/merge-patch+json"
	}
	sent, err := http.NewRequestWithContext(ctx, method, r.client.host+r.path+"?"+query.Encode(), bytes.NewReader(r.body))
	if err != nil {
		return answer{}, err
	}
	sent.Header.Set("Content-Type", contentType)
	sent.Header.Set("Accept", runtime.ContentTypeJSON)
	finish := r.client.server.TracePolicies(sent, r.order)
	a, err := r.client.exchange(sent)
	a.steps = finish()
	return a, err
}

func (c *client) exchange(sent *http.Request) (a answer, err error) {
	response, err := c.http.Do(sent)
	if err != nil {
		return a, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return a, fmt.Errorf("reading the answer from %s: %w", sent.URL.Path, err)
	}
	warnings, _ := utilnet.ParseWarningHeaders(response.Header["Warning"]) // The server writes only valid ones.
	for _, warning := range warnings {
		a.warnings = append(a.warnings, warning.Text)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		a.body = body
		return a, nil
	}
	a.refusal = &metav1.Status{}
	if json.Unmarshal(body, a.refusal) != nil {
		a.refusal = &metav1.Status{Code: int32(response.StatusCode), Message: string(bytes.TrimSpace(body))}
	}
	return a, nil
}

// accepted counts a name that is taken, since storage only looks once validation and admission have passed.
func (a answer) accepted() bool {
	return a.refusal == nil || a.refusal.Reason == metav1.StatusReasonAlreadyExists
}

func (a answer) causes() []metav1.StatusCause {
	if a.refusal == nil || a.refusal.Details == nil {
		return nil
	}
	return slices.Clone(a.refusal.Details.Causes)
}
