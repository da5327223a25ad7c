package timing

import (
	"bytes"
	"context"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes/scheme"
)

// WithRecords gives each request that may create a pod a record, and reports it before the response is sent.
func WithRecords(next http.Handler, report func(Sample)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !mayCreatePod(r) {
			next.ServeHTTP(w, r)
			return
		}
		const usualPlugins = 20
		record := &Record{sample: Sample{Plugins: make([]Plugin, 0, usualPlugins)}}
		held := &heldResponse{header: w.Header(), status: http.StatusOK}
		next.ServeHTTP(held, r.WithContext(context.WithValue(r.Context(), recordKey{}, record)))
		if sample, ok := record.finish(); ok {
			sample.Rejection = held.rejection()
			report(sample)
		}
		w.WriteHeader(held.status)
		_, _ = w.Write(held.body.Bytes()) // A client that has gone cannot be told.
	})
}

func mayCreatePod(r *http.Request) bool {
	info, ok := request.RequestInfoFrom(r.Context())
	if !ok || info.APIGroup != "" || info.Resource != "pods" || info.Subresource != "" {
		return false
	}
	return info.Verb == "create" || info.Verb == "patch" && strings.HasPrefix(r.Header.Get("Content-Type"), "application/apply-patch")
}

// heldResponse keeps the answer back, because only the answer tells of a rejection outside the chain, such as
// an invalid pod or a name that is taken.
type heldResponse struct {
	header http.Header
	status int
	body   bytes.Buffer
}

func (h *heldResponse) Header() http.Header            { return h.header }
func (h *heldResponse) WriteHeader(status int)         { h.status = status }
func (h *heldResponse) Write(data []byte) (int, error) { return h.body.Write(data) }

func (h *heldResponse) rejection() string {
	if h.status < http.StatusMultipleChoices {
		return ""
	}
	var status metav1.Status
	if err := runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), h.body.Bytes(), &status); err != nil || status.Message == "" {
		return http.StatusText(h.status)
	}
	return status.Message
}
