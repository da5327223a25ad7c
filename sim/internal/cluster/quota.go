package cluster

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"
)

// AwaitQuotas returns once admission knows the true usage of every quota of a settled virtual cluster.
func (c *Cluster) AwaitQuotas(ctx context.Context) error {
	c.controllers.RecountQuotas()
	if err := c.Ledger.Wait(ctx); err != nil {
		return err
	}
	return c.Server.AwaitAdmission(ctx)
}

// quotaWatcher reports a controller's create that a quota refuses. The controller then tries again
// on a wall-clock back-off, which neither the ledger nor the virtual clock can follow.
type quotaWatcher struct {
	next    http.RoundTripper
	refused func(namespace, resource string)
}

func (w quotaWatcher) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.next.RoundTrip(request)
	if err != nil || request.Method != http.MethodPost || response.StatusCode != http.StatusForbidden {
		return response, err
	}
	body, err := io.ReadAll(response.Body)
	_ = response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(body))
	// The words are those of k8s.io/apiserver/pkg/admission/plugin/resourcequota/controller.go.
	if _, place, ok := strings.Cut(request.URL.Path, "/namespaces/"); ok && bytes.Contains(body, []byte("exceeded quota")) {
		namespace, resource, _ := strings.Cut(place, "/")
		w.refused(namespace, resource)
	}
	return response, err
}
