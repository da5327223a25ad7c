package event

// VolumeClaim says that the Unused condition of a PersistentVolumeClaim has changed.
type VolumeClaim struct {
	// Name is namespace/name.
	Name   string `json:"name"`
	Unused bool   `json:"unused,omitempty"`
	Gone   bool   `json:"gone,omitempty"`
}
