package event

import "time"

// Read is one GET request of a scenario's reads.
type Read struct {
	// Server is the emulated version of the API server that it was sent to.
	Server string `json:"server"`
	Path   string `json:"path"`
	// Status is the HTTP status, or zero if there was no answer.
	Status int `json:"status"`
	// Duration runs from when the request was due.
	Duration time.Duration `json:"nanos"`
}
