package remote

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
)

var requestInfos = apirequest.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

// guard sits under every client of a run, so that no part of the replay can create an object
// without the run's label, or change one that does not have it.
type guard struct {
	next   http.RoundTripper
	target *Target
	// prefix is the path of a server that is behind a proxy.
	prefix string
	// wrote hears of each write that took effect.
	wrote func(resource string, created bool)
}

func (g *guard) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		return g.next.RoundTrip(request)
	}
	request = request.Clone(request.Context())
	body, err := takeBody(request)
	if err != nil {
		return nil, err
	}
	info, err := g.describe(request)
	if err != nil {
		return nil, err
	}
	creates := request.Method == http.MethodPost && info.Subresource == ""
	if !creates {
		if ours, err := g.mayChange(request, info); err != nil {
			return nil, err
		} else if !ours {
			return refusal(request, fmt.Sprintf("%s %q does not belong to this run, so fleetsim did not send the change", info.Resource, info.Name))
		}
	}
	if contentType := request.Header.Get("Content-Type"); creates || contentType == string(types.ApplyPatchType) {
		if body, contentType, err = g.target.stamp(body, contentType); err != nil {
			return nil, fmt.Errorf("labelling %s: %w", info.Resource, err)
		}
		request.Header.Set("Content-Type", contentType)
	}
	setBody(request, body)
	response, err := g.next.RoundTrip(request)
	if err == nil && response.StatusCode < http.StatusMultipleChoices && !request.URL.Query().Has("dryRun") {
		g.wrote(info.Resource, response.StatusCode == http.StatusCreated)
	}
	return response, err
}

func takeBody(request *http.Request) ([]byte, error) {
	if request.Body == nil {
		return nil, nil
	}
	body, err := io.ReadAll(request.Body)
	return body, errors.Join(err, request.Body.Close())
}

func setBody(request *http.Request, body []byte) {
	request.GetBody = func() (io.ReadCloser, error) {
		if len(body) == 0 {
			return http.NoBody, nil
		}
		return io.NopCloser(bytes.NewReader(body)), nil
	}
	request.Body, _ = request.GetBody()
	request.ContentLength = int64(len(body))
}

func (g *guard) describe(request *http.Request) (*apirequest.RequestInfo, error) {
	address := *request.URL
	address.Path = strings.TrimPrefix(address.Path, g.prefix)
	return requestInfos.NewRequestInfo(&http.Request{Method: request.Method, URL: &address})
}

// mayChange holds for an object that does not exist, has the run's label, or is in a namespace that has.
func (g *guard) mayChange(request *http.Request, info *apirequest.RequestInfo) (bool, error) {
	if info.Name == "" {
		return false, nil
	}
	object := request.URL.Path
	if info.Subresource != "" {
		object = path.Dir(object)
	}
	ours, exists, err := g.owns(request, object)
	if err != nil || ours || !exists || info.Namespace == "" {
		return err == nil && (ours || !exists), err
	}
	ours, _, err = g.owns(request, path.Join("/", g.prefix, "api/v1/namespaces", info.Namespace))
	return ours, err
}

// owns reads an object's labels, with the credentials of the given request.
func (g *guard) owns(with *http.Request, object string) (ours, exists bool, err error) {
	request := with.Clone(with.Context())
	request.Method, request.URL.Path, request.URL.RawPath, request.URL.RawQuery = http.MethodGet, object, "", ""
	request.Header.Set("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json")
	setBody(request, nil)
	response, err := g.next.RoundTrip(request)
	if err != nil {
		return false, false, err
	}
	defer func() { _ = response.Body.Close() }()
	switch response.StatusCode {
	case http.StatusNotFound:
		return false, false, nil
	case http.StatusOK:
		var stored metav1.PartialObjectMetadata
		err = json.NewDecoder(response.Body).Decode(&stored)
		return stored.Labels[RunLabel] == g.target.Run, true, err
	}
	return false, false, fmt.Errorf("asking whose %s is: %s", object, response.Status)
}

func refusal(request *http.Request, message string) (*http.Response, error) {
	body, err := json.Marshal(metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: message,
	})
	if err != nil {
		return nil, err
	}
	return &http.Response{
		StatusCode: http.StatusForbidden, Request: request,
		Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Body: io.NopCloser(bytes.NewReader(body)),
	}, nil
}
