package policy

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating/patch"
	"k8s.io/client-go/openapi"
	"k8s.io/kube-openapi/pkg/builder3"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
)

// typeConverters works around k8s.io/apiserver/pkg/admission/plugin/policy/mutating/patch/typeconverter.go, which
// answers 503 until its five-second poll has found a schema, and then downloads that inside a request. Built-in
// kinds are built from the definitions that the server would publish. Custom kinds are left to upstream.
type typeConverters struct {
	definitions *common.OpenAPIV3Config
	builtIn     sync.Map // schema.GroupVersionKind to managedfields.TypeConverter

	downloaded patch.TypeConverterManager
	wanted     chan struct{}
	want       func()
}

func (t *typeConverters) downloadWith(client openapi.Client) {
	t.downloaded = patch.NewTypeConverterManager(nil, client)
	t.wanted = make(chan struct{})
	t.want = sync.OnceFunc(func() { close(t.wanted) })
}

// Run starts upstream's poll once a policy has met a custom kind.
func (t *typeConverters) Run(ctx context.Context) {
	select {
	case <-t.wanted:
		t.downloaded.Run(ctx)
	case <-ctx.Done():
	}
}

func (t *typeConverters) GetTypeConverter(kind schema.GroupVersionKind) managedfields.TypeConverter {
	if converter, err := t.build(kind); err == nil {
		return converter
	}
	t.want()
	if converter := t.downloaded.GetTypeConverter(kind); converter != nil {
		return converter
	}
	// Given a context that has ended, Run polls exactly once.
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	t.downloaded.Run(ended)
	return t.downloaded.GetTypeConverter(kind)
}

func (t *typeConverters) build(kind schema.GroupVersionKind) (managedfields.TypeConverter, error) {
	if converter, ok := t.builtIn.Load(kind); ok {
		return converter.(managedfields.TypeConverter), nil
	}
	name, err := legacyscheme.Scheme.ToOpenAPIDefinitionName(kind)
	if err != nil {
		return nil, err
	}
	schemas, err := builder3.BuildOpenAPIDefinitionsForResources(t.definitions, name)
	if err != nil {
		return nil, err
	}
	converter, err := managedfields.NewTypeConverter(schemas, false)
	if err != nil {
		return nil, err
	}
	t.builtIn.Store(kind, converter)
	return converter, nil
}

// Warm prepares the schema of a built-in kind, so that no request pays for it.
func (p *Plugins) Warm(kind schema.GroupVersionKind) error {
	if _, err := p.converters.build(kind); err != nil {
		return fmt.Errorf("building the schema of %s: %w", kind.Kind, err)
	}
	return nil
}
