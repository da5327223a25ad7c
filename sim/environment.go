package sim

import (
	"os"
	"regexp"
	"runtime"
	"runtime/debug"

	"github.com/fleetsim/fleetsim/sim/result"
)

const unknown = "unknown"

// Environment describes this build and this machine. The fields that a scenario sets are empty.
func Environment() result.Environment {
	return result.Environment{
		Fleetsim:   moduleVersion("github.com/fleetsim/fleetsim"),
		Kubernetes: moduleVersion("k8s.io/kubernetes"),
		Go:         runtime.Version(),
		Platform:   runtime.GOOS + "/" + runtime.GOARCH,
		CPUs:       runtime.GOMAXPROCS(0),
		CPUModel:   cpuModel(),
	}
}

func moduleVersion(path string) string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(build.Deps, &build.Main) {
			if module.Path == path && module.Version != "" {
				return module.Version
			}
		}
	}
	return unknown
}

var cpuModelLine = regexp.MustCompile(`(?m)^model name\s*: (.+)$`)

// cpuModel is known on Linux only.
func cpuModel() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	if match := cpuModelLine.FindSubmatch(info); match != nil {
		return string(match[1])
	}
	return unknown
}
