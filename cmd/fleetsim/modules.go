//go:build pinned_modules

package main

// Nothing imports this module, so `go mod tidy` would drop our requirement for it, and
// `go list -m all` would then fail on the v0.0.0 that Kubernetes' go.mod names.
import _ "k8s.io/sample-apiserver/pkg/apis/wardle"
