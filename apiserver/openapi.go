package apiserver

import (
	"context"
	"net/http"
	"strings"
	"sync"

	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/routes"
	openapiv2 "k8s.io/kube-aggregator/pkg/controllers/openapi"
	aggregatorv2 "k8s.io/kube-aggregator/pkg/controllers/openapi/aggregator"
	"k8s.io/kube-aggregator/pkg/controllers/openapiv3"
	aggregatorv3 "k8s.io/kube-aggregator/pkg/controllers/openapiv3/aggregator"
)

// lazyOpenAPI publishes the OpenAPI documents when they are first asked for. PrepareRun in
// k8s.io/kube-aggregator/pkg/apiserver/apiserver.go builds and encodes them all, which is half of a boot.
type lazyOpenAPI struct {
	config *genericapiserver.Config
	// outermost is set once the servers are built, before any request.
	outermost *genericapiserver.GenericAPIServer
}

func (l *lazyOpenAPI) wrap(next http.Handler) http.Handler {
	publishV2 := sync.OnceValue(func() error { return l.publishV2(l.config.DrainedNotify()) })
	publishV3 := sync.OnceValue(func() error { return l.publishV3(l.config.DrainedNotify()) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var err error
		if strings.HasPrefix(r.URL.Path, "/openapi/v2") {
			err = publishV2()
		} else if strings.HasPrefix(r.URL.Path, "/openapi/v3") {
			err = publishV3()
		}
		if err != nil {
			http.Error(w, "publishing OpenAPI: "+err.Error(), http.StatusInternalServerError)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// builtIn is the handler of the server for the built-in kinds, which comes second in the chain.
func (l *lazyOpenAPI) builtIn() *genericapiserver.APIServerHandler {
	return l.outermost.NextDelegate().(*genericapiserver.GenericAPIServer).Handler
}

func (l *lazyOpenAPI) publishV2(stop <-chan struct{}) error {
	routes.OpenAPI{Config: l.config.OpenAPIConfig}.InstallV2(l.builtIn().GoRestfulContainer, l.builtIn().NonGoRestfulMux)
	downloader, handler := aggregatorv2.NewDownloader(), l.outermost.Handler
	merged, err := aggregatorv2.BuildAndRegisterAggregator(&downloader, l.outermost.NextDelegate(),
		handler.GoRestfulContainer.RegisteredWebServices(), l.config.OpenAPIConfig, handler.NonGoRestfulMux)
	if err != nil {
		return err
	}
	go openapiv2.NewAggregationController(&downloader, merged).Run(stop)
	return nil
}

func (l *lazyOpenAPI) publishV3(stop <-chan struct{}) error {
	routes.OpenAPI{V3Config: l.config.OpenAPIV3Config}.InstallV3(l.builtIn().GoRestfulContainer, l.builtIn().NonGoRestfulMux)
	handler := l.outermost.Handler
	merged, err := aggregatorv3.BuildAndRegisterAggregator(aggregatorv3.NewDownloader(), l.outermost.NextDelegate(),
		handler.GoRestfulContainer, l.config.OpenAPIV3Config, handler.NonGoRestfulMux)
	if err != nil {
		return err
	}
	go openapiv3.NewAggregationController(merged).Run(stop)
	return nil
}

// prepare returns the function that runs the server until its context ends.
func (a *assembly) prepare() (func(context.Context) error, error) {
	if a.lazyOpenAPI {
		return a.server.GenericAPIServer.PrepareRun().RunWithContext, nil
	}
	prepared, err := a.server.PrepareRun()
	return prepared.Run, err
}
