package result

// Reads describes a scenario's GET requests, in all and by the version of the API server that they were sent to.
type Reads struct {
	Answers
	Servers map[string]Answers `json:"servers"`
}

// Answers is what clients were told.
type Answers struct {
	Count    int `json:"count"`
	NotFound int `json:"notFound"`
	// Failed counts every other error.
	Failed int `json:"failed"`
	Latency
}

// Tokens describes a scenario's requests for service account tokens, as their client saw them.
type Tokens struct {
	Count  int `json:"count"`
	Failed int `json:"failed"`
	Latency
	// Keys is how many different keys signed them.
	Keys int `json:"keys"`
	// Each token is reviewed once, and is then Verified or Refused.
	Verified int `json:"verified"`
	Refused  int `json:"refused"`
	// VerifiedAcrossRotation counts those verified when another key had taken over from theirs.
	VerifiedAcrossRotation int `json:"verifiedAcrossRotation"`
}

// VolumeClaim is the Unused condition of a PersistentVolumeClaim.
type VolumeClaim struct {
	Unused bool `json:"unused"`
	// SinceSeconds is when it last changed, on the scenario's clock.
	SinceSeconds float64 `json:"sinceSeconds"`
}
