package result

// Endpoints says how an agent reaches one node of a running cluster.
type Endpoints struct {
	Node string `json:"node"`
	// PodResourcesSocket is the path of a Unix socket that serves the kubelet's PodResources API.
	PodResourcesSocket string `json:"podResourcesSocket"`
	// KubeletURL serves /pods, /healthz and /configz, with a certificate that KubeletCAFile verifies.
	KubeletURL    string `json:"kubeletUrl"`
	KubeletCAFile string `json:"kubeletCaFile"`
}
