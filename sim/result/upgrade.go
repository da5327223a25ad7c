package result

// VolumeClaim is the Unused condition of a PersistentVolumeClaim.
type VolumeClaim struct {
	Unused bool `json:"unused"`
	// SinceSeconds is when it last changed, on the scenario's clock.
	SinceSeconds float64 `json:"sinceSeconds"`
}
