package apiserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
)

// patience bounds waits for what upstream does in the background. No test depends on how long those take.
const patience = 2 * time.Minute

// cluster is a server and all that it has reported.
type cluster struct {
	*Server
	admin   kubernetes.Interface
	dynamic dynamic.Interface

	mu         sync.Mutex
	writes     map[schema.GroupResource][]uint64
	admissions []Admission
}

var (
	sharedDir      string
	sharedClusters = map[string]*cluster{}
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	var err error
	if sharedDir, err = os.MkdirTemp("", "apiserver-test"); err != nil {
		panic(err)
	}
	code := m.Run()
	for _, c := range sharedClusters {
		c.Stop()
	}
	if err := os.RemoveAll(sharedDir); err != nil {
		panic(err)
	}
	os.Exit(code)
}

func start(t testing.TB, config Config) *cluster {
	c := &cluster{writes: map[schema.GroupResource][]uint64{}}
	config.OnWrite = func(resource schema.GroupResource, revision uint64) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.writes[resource] = append(c.writes[resource], revision)
	}
	config.OnAdmission = func(admission Admission) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.admissions = append(c.admissions, admission)
	}
	var err error
	c.Server, err = Start(t.Context(), config)
	require.NoError(t, err)
	c.admin = kubernetes.NewForConfigOrDie(c.ClientConfig("admin", "system:masters"))
	c.dynamic = dynamic.NewForConfigOrDie(c.ClientConfig("admin", "system:masters"))
	return c
}

// ownCluster starts a server for one test.
func ownCluster(t testing.TB, config Config) *cluster {
	if config.Dir == "" {
		config.Dir = t.TempDir()
	}
	c := start(t, config)
	t.Cleanup(c.Stop)
	return c
}

// sharedCluster returns a server that outlives the test. Tests keep to their own namespaces on it.
func sharedCluster(t testing.TB, shortcuts bool) *cluster {
	name := fmt.Sprint("shortcuts=", shortcuts)
	if sharedClusters[name] == nil {
		sharedClusters[name] = start(t, Config{Dir: filepath.Join(sharedDir, name), Shortcuts: shortcuts})
	}
	return sharedClusters[name]
}

// eitherWay runs the test without shortcuts and with them.
func eitherWay(t *testing.T, test func(*testing.T, *cluster)) {
	t.Run("without shortcuts", func(t *testing.T) { test(t, sharedCluster(t, false)) })
	t.Run("with shortcuts", func(t *testing.T) { test(t, sharedCluster(t, true)) })
}

// takeWrites returns the resource's revisions reported since the last call.
func (c *cluster) takeWrites(resource schema.GroupResource) []uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer delete(c.writes, resource)
	return c.writes[resource]
}

// takeAdmissions returns the admissions reported since the last call.
func (c *cluster) takeAdmissions() []Admission {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer func() { c.admissions = nil }()
	return c.admissions
}

// newNamespace makes a namespace that is ready for pods, and returns its name.
func (c *cluster) newNamespace(t testing.TB, labels map[string]string) string {
	namespace, err := c.admin.CoreV1().Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-", Labels: labels}}, metav1.CreateOptions{})
	require.NoError(t, err)
	c.apply(t, namespace.Name, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, automountServiceAccountToken: false}")
	return namespace.Name
}

// apply applies YAML documents and waits until they are in force. The namespace is empty for cluster-wide kinds.
func (c *cluster) apply(t testing.TB, namespace, manifest string) {
	c.eachObject(t, namespace, manifest, func(client dynamic.ResourceInterface, object *unstructured.Unstructured) error {
		_, err := client.Apply(t.Context(), object.GetName(), object, metav1.ApplyOptions{FieldManager: "test"})
		return err
	})
}

// remove undoes apply.
func (c *cluster) remove(t testing.TB, namespace, manifest string) {
	c.eachObject(t, namespace, manifest, func(client dynamic.ResourceInterface, object *unstructured.Unstructured) error {
		return client.Delete(context.Background(), object.GetName(), metav1.DeleteOptions{})
	})
}

// applyForTest applies cluster-wide objects until the test ends.
func (c *cluster) applyForTest(t testing.TB, manifest string) {
	c.apply(t, "", manifest)
	t.Cleanup(func() { c.remove(t, "", manifest) })
}

func (c *cluster) eachObject(t testing.TB, namespace, manifest string, act func(dynamic.ResourceInterface, *unstructured.Unstructured) error) {
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewBufferString(manifest))
	for {
		var object unstructured.Unstructured
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		require.NoError(t, act(c.dynamic.Resource(resource).Namespace(namespace), &object))
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	require.NoError(t, c.AwaitAdmission(ctx))
}

func widgetDefinition(t *testing.T) string {
	definition, err := os.ReadFile("testdata/widgets.yaml")
	require.NoError(t, err)
	return string(definition)
}

// defineWidgets serves the custom kind in testdata/widgets.yaml.
func (c *cluster) defineWidgets(t *testing.T) dynamic.ResourceInterface {
	c.apply(t, "", widgetDefinition(t))
	widgets := c.dynamic.Resource(schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"})
	require.Eventually(t, func() bool {
		_, err := widgets.List(t.Context(), metav1.ListOptions{})
		return err == nil
	}, patience, 10*time.Millisecond)
	return widgets
}

func newPod(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "registry.example.com/main:1"}}},
	}
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
