package nodes_test

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/fleetsim/fleetsim/apiserver"
)

// The tests share one server and run one after another.
var (
	adminConfig *rest.Config
	admin       kubernetes.Interface
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	if err := runWithServer(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runWithServer(m *testing.M) error {
	dir, err := os.MkdirTemp("", "fleetsim-nodes-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	server, err := apiserver.Start(context.Background(), apiserver.Config{Dir: dir, Shortcuts: true})
	if err != nil {
		return err
	}
	defer server.Stop()
	adminConfig = server.ClientConfig("admin", "system:masters")
	admin = kubernetes.NewForConfigOrDie(adminConfig)
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	if _, err := admin.CoreV1().ServiceAccounts("default").Create(context.Background(), account, metav1.CreateOptions{}); err != nil {
		return err
	}
	m.Run()
	return nil
}

// eventually has a deadline only as a watchdog.
func eventually(t *testing.T, check func(c *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, time.Minute, 10*time.Millisecond)
}

func addNode(t *testing.T, node *corev1.Node) {
	t.Helper()
	_, err := admin.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{FieldValidation: "Strict"})
	require.NoError(t, err)
	t.Cleanup(func() { _ = admin.CoreV1().Nodes().Delete(context.Background(), node.Name, metav1.DeleteOptions{}) })
}

func readiness(node *corev1.Node) corev1.ConditionStatus {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c.Status
		}
	}
	return ""
}

func awaitNode(t *testing.T, name string, want corev1.ConditionStatus) (node *corev1.Node) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		var err error
		node, err = admin.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		assert.Equal(c, want, readiness(node))
	})
	return node
}
