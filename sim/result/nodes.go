package result

// Images is the cost of the images that the scenario lists.
type Images struct {
	// Pulls counts finished downloads, and BytesPulled adds them up.
	Pulls       int   `json:"pulls"`
	BytesPulled int64 `json:"bytesPulled"`
	FailedPulls int   `json:"failedPulls"`
	// ColdStart is the start-up of pods whose node lacked a listed image, and WarmStart of those whose node had them all.
	ColdStart Delay `json:"coldStart"`
	WarmStart Delay `json:"warmStart"`
	// IdleGPUHours is card-hours held by pods that were waiting for images.
	IdleGPUHours float64 `json:"idleGpuHours"`
	// Collected counts the images deleted from nodes. It is zero for a workload.
	Collected int `json:"collected"`
}

// UserNamespaces counts the pods that started in one.
type UserNamespaces struct {
	Isolated int `json:"isolated"`
	// IsolatedPercent is of all pods that started.
	IsolatedPercent *float64 `json:"isolatedPercent"`
}

// Resizes counts in-place resizes of pods since the start. One that was deferred and then applied is in both.
type Resizes struct {
	Applied  int `json:"applied"`
	Deferred int `json:"deferred"`
	// Refused were turned down by the API server. Failed asked for a memory limit below the pod's use.
	Refused int `json:"refused"`
	Failed  int `json:"failed"`
}

// Kubelet counts what kubelets would not, or could not, do at once.
type Kubelet struct {
	// Rejected pods were bound by hand and did not fit. They are also in Pods.Failed.
	Rejected       int `json:"rejected"`
	FailedPrepares int `json:"failedPrepares"`
}

// SELinux counts how volumes got their pods' labels: file by file, or by a mount option.
type SELinux struct {
	Relabelled     int     `json:"relabelled"`
	Mounted        int     `json:"mounted"`
	Files          int64   `json:"files"`
	RelabelSeconds float64 `json:"relabelSeconds"`
}
