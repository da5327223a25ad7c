package event

import "time"

// Token is one request for a service account token. The token itself is never logged.
type Token struct {
	// Duration runs from when the request was due.
	Duration time.Duration `json:"nanos"`
	// Key is the ID of the key that signed it, and is empty if the request failed.
	Key    string `json:"key,omitempty"`
	Failed bool   `json:"failed,omitempty"`
}

// TokenReview is the API server's verdict on a token that it issued.
type TokenReview struct {
	Verified bool `json:"verified"`
	// OldKey says that another key had taken over the signing by then.
	OldKey bool `json:"oldKey,omitempty"`
}
