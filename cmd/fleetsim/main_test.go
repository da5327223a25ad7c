package main

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/sim/result"
)

// asCommand makes the test binary be fleetsim, which saves linking a second copy of Kubernetes.
const asCommand = "FLEETSIM_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	os.Exit(m.Run())
}

// invocation is one fleetsim process, with a temporary folder of its own.
type invocation struct {
	t        *testing.T
	cmd      *exec.Cmd
	temp     string
	progress *bufio.Reader

	stdout, stderr bytes.Buffer
	status         exitStatus
}

func start(t *testing.T, args ...string) *invocation {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	// t.TempDir's long names would overflow the path of a Unix socket.
	temp, err := os.MkdirTemp("", "cli")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(temp)) })

	i := &invocation{t: t, temp: temp, cmd: exec.CommandContext(t.Context(), self, args...)}
	i.cmd.Env = append(os.Environ(), asCommand+"=1", "TMPDIR="+temp)
	i.cmd.Stdout = &i.stdout
	stderr, err := i.cmd.StderrPipe()
	require.NoError(t, err)
	i.progress = bufio.NewReader(io.TeeReader(stderr, &i.stderr))
	require.NoError(t, i.cmd.Start())
	return i
}

// await returns once a line of stderr has the text.
func (i *invocation) await(text string) {
	i.t.Helper()
	for {
		line, err := i.progress.ReadString('\n')
		require.NoError(i.t, err, "stderr never said %q:\n%s", text, &i.stderr)
		if strings.Contains(line, text) {
			return
		}
	}
}

func (i *invocation) wait() {
	_, _ = io.Copy(io.Discard, i.progress)
	_ = i.cmd.Wait()
	i.status = exitStatus(i.cmd.ProcessState.ExitCode())
}

// exits waits for the process, and checks its status and that it left no temporary file.
func (i *invocation) exits(want exitStatus) *invocation {
	i.t.Helper()
	i.wait()
	require.Equal(i.t, want, i.status, "stdout:\n%s\nstderr:\n%s", &i.stdout, &i.stderr)
	assert.Empty(i.t, filesIn(i.t, i.temp))
	return i
}

func (i *invocation) result() *result.Result {
	i.t.Helper()
	r, err := result.Parse(i.stdout.Bytes())
	require.NoError(i.t, err)
	return r
}

func filesIn(t *testing.T, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(data)
}

func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// scenarioFile has one node with two cards. The rest starts at line 5.
func scenarioFile(t *testing.T, rest string) string {
	t.Helper()
	return write(t, "s.yaml", "apiVersion: fleetsim/v1\nkind: Scenario\nname: test\nfleet: [{name: l4, count: 1, gpu: {model: L4, count: 2}}]\n"+rest)
}

func TestBadInputIsRefusedBeforeARun(t *testing.T) {
	file := write(t, "file", "")
	for name, c := range map[string]struct {
		args []string
		want []string
	}{
		"an unknown command":    {[]string{"rnu"}, []string{"unknown command", "run"}},
		"an unknown flag":       {[]string{"run", "quickstart", "--jsno"}, []string{"--jsno", "fleetsim run --help"}},
		"no scenario":           {[]string{"run"}, []string{"takes one scenario"}},
		"a misspelt built-in":   {[]string{"run", "quikstart"}, []string{"quickstart"}},
		"a missing file":        {[]string{"run", "absent.yaml"}, []string{"absent.yaml"}},
		"an unknown built-in":   {[]string{"scenarios", "nope"}, []string{"quickstart"}},
		"no runs":               {[]string{"run", "quickstart", "--repeat", "0"}, []string{"--repeat"}},
		"an empty --out":        {[]string{"run", "quickstart", "--out", ""}, []string{"--out needs a path"}},
		"unwritable outputs":    {[]string{"run", "quickstart", "--out", file, "--dump", file + "/d.json"}, []string{"--out: cannot write", "--dump: cannot write"}},
		"an unknown key to set": {[]string{"run", "quickstart", "--set", "fleet.h200.count=1"}, []string{"--set", "h200"}},
		"mistakes in two files": {
			[]string{"validate", scenarioFile(t, "clok: real\nexpect:\n- admission.p99 < 20"), scenarioFile(t, "\n\n\nexpect: [workloads.x.pods.running == 1]")},
			[]string{"s.yaml:5", "s.yaml:7", "admission.p99Ms", "s.yaml:8", `no workload named "x"`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			i := start(t, c.args...).exits(exitBadInput)
			assert.Empty(t, i.stdout.String())
			for _, want := range c.want {
				assert.Contains(t, i.stderr.String(), want)
			}
		})
	}
}

func TestEveryCommandAndFlagIsDocumented(t *testing.T) {
	manual := strings.ReplaceAll(read(t, "../../docs/cli.md"), `\|`, "|")
	for _, cmd := range newRootCommand(nil).Commands() {
		assert.Contains(t, cmd.Example, "fleetsim "+cmd.Name())
		assert.Contains(t, manual, "`"+cmd.Use+"`")
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			assert.True(t, strings.Contains(manual, "`--"+flag.Name), "docs/cli.md lacks --%s", flag.Name)
		})
	}
}

func TestVersion(t *testing.T) {
	assert.Contains(t, start(t, "version").exits(exitPassed).stdout.String(), "Kubernetes v1.36.")
	assert.Contains(t, start(t, "--version").exits(exitPassed).stdout.String(), "fleetsim version")
}
