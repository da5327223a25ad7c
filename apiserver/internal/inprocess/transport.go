// Package inprocess carries HTTP requests to a handler in the same process, without TLS, HTTP/2 or a socket.
package inprocess

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// ErrClosed is returned for requests made after Close.
var ErrClosed = errors.New("the API server has stopped")

// Transport is an http.RoundTripper. Requests wait until Serve gives it a handler.
type Transport struct {
	handler http.Handler
	serving chan struct{}
	life    context.Context
	close   context.CancelFunc
}

// New returns a transport without a handler, because the server is built from clients that need the transport.
func New() *Transport {
	life, cancel := context.WithCancel(context.Background())
	return &Transport{serving: make(chan struct{}), life: life, close: cancel}
}

// Serve sets the handler. Call it once.
func (t *Transport) Serve(handler http.Handler) {
	t.handler = handler
	close(t.serving)
}

// Close cancels all requests, present and future.
func (t *Transport) Close() { t.close() }

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	body := request.Body
	if body == nil {
		body = http.NoBody
	}
	if err := t.awaitHandler(request.Context()); err != nil {
		return nil, errors.Join(err, body.Close())
	}
	// The handler shares the client's cancellation but none of its values, as over a network.
	ctx, cancel := context.WithCancel(t.life)
	unlink := context.AfterFunc(request.Context(), cancel)
	incoming := request.Clone(ctx)
	incoming.Body, incoming.RequestURI, incoming.RemoteAddr = body, request.URL.RequestURI(), "127.0.0.1:0"
	serve := func(w http.ResponseWriter) (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("the API server aborted %s %s: %v", request.Method, request.URL.Path, cause)
			}
			_ = body.Close() // The answer stands whether or not the request's body closes.
			unlink()
			cancel()
		}()
		t.handler.ServeHTTP(w, incoming)
		return request.Context().Err()
	}
	if isWatch(request) {
		return stream(ctx, request, serve, cancel)
	}
	// The client's goroutine does the work, on a stack that has already grown.
	var content bytes.Buffer
	w := &responseWriter{header: http.Header{}, body: &content}
	if err := serve(w); err != nil {
		return nil, err
	}
	w.WriteHeader(http.StatusOK)
	return w.response(request, io.NopCloser(&content), int64(content.Len())), nil
}

func (t *Transport) awaitHandler(ctx context.Context) error {
	select {
	case <-t.serving:
	case <-t.life.Done():
	case <-ctx.Done():
	}
	if t.life.Err() != nil {
		return ErrClosed
	}
	return ctx.Err()
}

// isWatch follows k8s.io/apiserver/pkg/endpoints/request/requestinfo.go. A false alarm only costs a goroutine.
func isWatch(request *http.Request) bool {
	return request.Method == http.MethodGet && (request.URL.Query().Has("watch") || strings.Contains(request.URL.Path, "/watch/"))
}

// stream returns as soon as the handler has written its header, and leaves it running.
func stream(ctx context.Context, request *http.Request, serve func(http.ResponseWriter) error, cancel func()) (*http.Response, error) {
	body := newPipe(ctx, cancel)
	w := &responseWriter{header: http.Header{}, body: body, started: make(chan struct{})}
	failed := make(chan error, 1)
	go func() {
		err := serve(w)
		if err != nil && w.status == 0 {
			failed <- err
			return
		}
		w.WriteHeader(http.StatusOK)
		body.finish(err)
	}()
	select {
	case <-w.started:
		return w.response(request, body, -1), nil
	case err := <-failed:
		return nil, err
	}
}

type responseWriter struct {
	header  http.Header
	body    io.Writer
	status  int
	sent    http.Header
	started chan struct{} // Nil unless the response is streamed.
}

func (w *responseWriter) Header() http.Header { return w.header }

func (w *responseWriter) WriteHeader(status int) {
	if w.status != 0 {
		return
	}
	w.status, w.sent = status, w.header
	if w.started != nil {
		w.sent = w.header.Clone()
		close(w.started)
	}
}

func (w *responseWriter) Write(data []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.body.Write(data)
}

func (w *responseWriter) Flush() {
	w.WriteHeader(http.StatusOK)
	if body, ok := w.body.(*pipe); ok {
		body.flush()
	}
}

// CloseNotify exists because k8s.io/apiserver/pkg/endpoints/responsewriter/wrapper.go forwards Flush only to a
// writer that has both. Handlers learn of a closed request from its context.
func (w *responseWriter) CloseNotify() <-chan bool { return nil }

func (w *responseWriter) response(request *http.Request, body io.ReadCloser, length int64) *http.Response {
	return &http.Response{
		Status: strconv.Itoa(w.status) + " " + http.StatusText(w.status), StatusCode: w.status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: w.sent, Body: body, ContentLength: length, Request: request,
	}
}
