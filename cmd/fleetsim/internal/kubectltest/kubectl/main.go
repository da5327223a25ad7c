// Command kubectl is the real kubectl, at the version that go.mod pins, for tests.
package main

import (
	"k8s.io/component-base/cli"
	"k8s.io/component-base/version"
	"k8s.io/kubectl/pkg/cmd"
	"k8s.io/kubectl/pkg/cmd/util"
)

func main() {
	// Without linker flags, k8s.io/component-base/version holds a version that `kubectl version` cannot parse.
	util.CheckErr(version.SetDynamicVersion("v0.0.0"))
	if err := cli.RunNoErrOutput(cmd.NewDefaultKubectlCommand()); err != nil {
		util.CheckErr(err)
	}
}
