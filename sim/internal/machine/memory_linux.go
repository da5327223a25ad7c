package machine

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

func systemMemory() Memory { return linuxMemory(procfs.DefaultMountPoint, "/sys/fs/cgroup") }

func linuxMemory(procDir, cgroupDir string) Memory {
	proc, err := procfs.NewFS(procDir)
	if err != nil {
		return Memory{}
	}
	info, err := proc.Meminfo()
	if err != nil || info.MemTotalBytes == nil || info.MemAvailableBytes == nil {
		return Memory{}
	}
	m := Memory{Total: int64(*info.MemTotalBytes), Free: int64(*info.MemAvailableBytes), Owner: "this machine"}
	self, err := proc.Self()
	if err != nil {
		return m
	}
	// A kernel without cgroups lists none, and sets no limit.
	groups, _ := self.Cgroups()
	for _, group := range groups {
		if group.HierarchyID == 0 {
			hierarchy{cgroupDir, "memory.max", "anon"}.narrow(&m, group.Path)
		} else if slices.Contains(group.Controllers, "memory") {
			hierarchy{filepath.Join(cgroupDir, "memory"), "memory.limit_in_bytes", "total_rss"}.narrow(&m, group.Path)
		}
	}
	return m
}

// hierarchy is a version of cgroups. heldKey is the entry of memory.stat that leaves out the file cache, which gives way.
type hierarchy struct{ root, limitFile, heldKey string }

// narrow applies the limit of a group and of each above it. A container may see only the top one.
func (h hierarchy) narrow(m *Memory, group string) {
	for group = filepath.Join("/", group); ; group = filepath.Dir(group) {
		dir := filepath.Join(h.root, group)
		if limit, ok := numberAfter(filepath.Join(dir, h.limitFile), ""); ok {
			held, _ := numberAfter(filepath.Join(dir, "memory.stat"), h.heldKey+" ")
			m.Free = min(m.Free, max(limit-held, 0))
			if limit < m.Total {
				m.Total, m.Owner = limit, "this container"
			}
		}
		if group == "/" {
			return
		}
	}
}

// numberAfter reads the first line with the prefix. It reports false for a missing file, and for "max".
func numberAfter(path, prefix string) (int64, bool) {
	data, err := os.ReadFile(path)
	if err != nil {
		return 0, false
	}
	for line := range strings.Lines(string(data)) {
		if text, ok := strings.CutPrefix(line, prefix); ok {
			n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
			return n, err == nil
		}
	}
	return 0, false
}
