package result

// Status is a running cluster at one moment.
type Status struct {
	Scenario string `json:"scenario"`
	// UpSeconds is the time since the fleet was ready.
	UpSeconds float64 `json:"upSeconds"`
	// Running and Pending count pods, whichever scheduler they name.
	Running int `json:"running"`
	Pending int `json:"pending"`
	// Nodes are sorted by name. Devices that belong to no one node come last, under an empty name.
	Nodes []NodeStatus `json:"nodes"`
	// Causes says why the pending pods wait.
	Causes []Pending `json:"causes"`
}

// NodeStatus is one node and its cards.
type NodeStatus struct {
	Name     string `json:"name"`
	Pool     string `json:"pool"`
	Ready    bool   `json:"ready"`
	Cordoned bool   `json:"cordoned"`
	Pods     int    `json:"pods"`
	Model    string `json:"model"`
	Cards    int    `json:"cards"`
	// CardsInUse counts a MIG instance by its compute slices, and a share by its size.
	CardsInUse float64 `json:"cardsInUse"`
	// Taints are written as key=value:effect.
	Taints       []string      `json:"taints"`
	DeviceTaints []DeviceTaint `json:"deviceTaints"`
	InUse        []DeviceUse   `json:"inUse"`
}

// DeviceTaint is one taint, from a slice or a rule, and the cards with a device that has it.
type DeviceTaint struct {
	Taint string   `json:"taint"`
	Cards []string `json:"cards"`
}

// DeviceUse is one allocation.
type DeviceUse struct {
	// Device is nvidia.com/gpu under a device plugin, which does not say which cards it gave.
	Device string `json:"device"`
	// Profile is empty unless the device is a MIG instance.
	Profile string  `json:"profile"`
	Cards   float64 `json:"cards"`
	// Claim and Pods are namespace/name. A device plugin has no claims.
	Claim string   `json:"claim"`
	Pods  []string `json:"pods"`
}
