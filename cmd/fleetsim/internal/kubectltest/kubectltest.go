// Package kubectltest runs the real kubectl, built from the modules that go.mod pins, in tests.
package kubectltest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// binary is the path of go.mod's kubectl tool in the build cache, where it stays linked between runs.
var binary = sync.OnceValues(func() (string, error) {
	var complaints bytes.Buffer
	cmd := exec.Command("go", "tool", "-n", "kubectl")
	cmd.Stderr = &complaints
	path, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("building kubectl: %w: %s", err, &complaints)
	}
	return strings.TrimSpace(string(path)), nil
})

// Kubectl is bound to one kubeconfig, and has a home folder of its own.
type Kubectl struct {
	path, kubeconfig string
	env              []string
}

// New builds kubectl if need be. The working folder must be inside this module.
func New(t testing.TB, kubeconfig string) Kubectl {
	t.Helper()
	path, err := binary()
	require.NoError(t, err)
	return Kubectl{path, kubeconfig, append(os.Environ(), "HOME="+t.TempDir(), "KUBERC=off")}
}

// Command returns a command that has not been started, and that ends with the test.
func (k Kubectl) Command(t testing.TB, args ...string) *exec.Cmd {
	// A missing file is an error only with the flag. With $KUBECONFIG, kubectl would try localhost:8080.
	cmd := exec.CommandContext(t.Context(), k.path, append([]string{"--kubeconfig=" + k.kubeconfig}, args...)...)
	cmd.Env = k.env
	return cmd
}

// Try returns stdout, and an error that holds stderr.
func (k Kubectl) Try(t testing.TB, stdin string, args ...string) (string, error) {
	var complaints bytes.Buffer
	cmd := k.Command(t, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &complaints
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, &complaints)
	}
	return string(out), err
}

// Run returns stdout, and fails the test if kubectl fails.
func (k Kubectl) Run(t testing.TB, args ...string) string {
	t.Helper()
	out, err := k.Try(t, "", args...)
	require.NoError(t, err, out)
	return out
}

// Apply is `kubectl apply` of the manifests, with more flags if given.
func (k Kubectl) Apply(t testing.TB, manifests string, flags ...string) string {
	t.Helper()
	out, err := k.Try(t, manifests, append([]string{"apply", "-f", "-"}, flags...)...)
	require.NoError(t, err, out)
	return out
}
