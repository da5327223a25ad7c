package replay

import (
	"fmt"
	"os"
	"strings"
)

// peakMemory reads the high-water mark from /proc, since getrusage inherits the parent's.
func peakMemory() *int64 {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return nil
	}
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var bytes int64
	if _, err := fmt.Sscanf(line, "%d kB", &bytes); err != nil {
		return nil
	}
	bytes *= 1024
	return &bytes
}
