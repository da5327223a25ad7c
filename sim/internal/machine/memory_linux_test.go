package machine

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheTightestLimitHolds(t *testing.T) {
	host := Memory{Total: 8 << 30, Free: 6 << 30, Owner: "this machine"}
	limited := Memory{Total: 2 << 30, Free: 2<<30 - 1000, Owner: "this container"}
	for name, c := range map[string]struct {
		groups string
		files  map[string]string
		want   Memory
	}{
		"no limit in v2": {"0::/a\n", map[string]string{"a/memory.max": "max\n"}, host},
		"no limit in v1": {"4:memory:/\n", map[string]string{"memory/memory.limit_in_bytes": "9223372036854771712\n"}, host},
		"a limit on the parent in v2": {"0::/a/b\n", map[string]string{
			"a/b/memory.max": "4294967296\n", "a/memory.max": "2147483648\n", "a/memory.stat": "anon_thp 5\nanon 1000\nfile 999999\n",
		}, limited},
		"a v1 container that sees only its own group": {"4:memory:/docker/abc\n0::/\n", map[string]string{
			"memory/memory.limit_in_bytes": "2147483648\n", "memory/memory.stat": "rss 7\ntotal_rss 1000\n",
		}, limited},
	} {
		t.Run(name, func(t *testing.T) {
			files := fstest.MapFS{
				"proc/meminfo":  {Data: []byte("MemTotal: 8388608 kB\nMemFree: 1 kB\nMemAvailable: 6291456 kB\n")},
				"proc/7/cgroup": {Data: []byte(c.groups)},
			}
			for path, text := range c.files {
				files["cgroup/"+path] = &fstest.MapFile{Data: []byte(text)}
			}
			dir := t.TempDir()
			require.NoError(t, os.CopyFS(dir, files))
			require.NoError(t, os.Symlink("7", filepath.Join(dir, "proc", "self")))
			assert.Equal(t, c.want, linuxMemory(filepath.Join(dir, "proc"), filepath.Join(dir, "cgroup")))
		})
	}
}
