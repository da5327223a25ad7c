package worker

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// burn spends about twenty of the profiler's samples, however busy the machine is.
func burn(t *testing.T, sum func([]byte)) {
	data := make([]byte, 1<<20)
	for began := cpuTime(t); cpuTime(t)-began < 200*time.Millisecond; {
		sum(data)
	}
}

func cpuTime(t *testing.T) time.Duration {
	var usage syscall.Rusage
	require.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano())
}

// unpacked holds, among other things, the name of each function that was sampled.
func unpacked(t *testing.T, file string) string {
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	reader, err := gzip.NewReader(bytes.NewReader(data))
	require.NoError(t, err)
	data, err = io.ReadAll(reader)
	require.NoError(t, err)
	return string(data)
}

func TestTheLaunchIsProfiledApart(t *testing.T) {
	for name, reachesTimeZero := range map[string]bool{"whole run": true, "stopped while launching": false} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			files := Profiles{Launch: filepath.Join(dir, "launch"), CPU: filepath.Join(dir, "cpu"), Heap: filepath.Join(dir, "heap")}
			p, err := startProfiler(files)
			require.NoError(t, err)
			burn(t, func(data []byte) { sha256.Sum256(data) })
			if reachesTimeZero {
				require.NoError(t, p.endLaunch())
				burn(t, func(data []byte) { crc32.ChecksumIEEE(data) })
			}
			require.NoError(t, p.write())

			launch, rest := unpacked(t, files.Launch), unpacked(t, files.CPU)
			assert.Contains(t, launch, "sha256")
			assert.NotContains(t, launch, "crc32.ChecksumIEEE")
			assert.NotContains(t, rest, "sha256")
			assert.Equal(t, reachesTimeZero, strings.Contains(rest, "crc32.ChecksumIEEE"))
			assert.Contains(t, unpacked(t, files.Heap), "inuse_space")
		})
	}
}
