package event

// Serving tells the worker's parent how to reach a cluster that is kept up. It is never stored.
type Serving struct {
	Host  string `json:"host"`
	Token string `json:"token"`
	CA    []byte `json:"ca"`
}
