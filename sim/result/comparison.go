package result

import "io"

// Comparison judges a new result against a base.
type Comparison struct {
	SchemaVersion int  `json:"schemaVersion"`
	Base          Side `json:"base"`
	New           Side `json:"new"`
	Passed        bool `json:"passed"`
	// Failures gives the reasons why it did not pass.
	Failures []string `json:"failures"`
	Warnings []string `json:"warnings"`
	Metrics  []Change `json:"metrics"`
}

// Side is one of the two things compared.
type Side struct {
	// Source is the file or built-in scenario, as the user named it.
	Source      string      `json:"source"`
	Scenario    string      `json:"scenario"`
	Runs        int         `json:"runs"`
	Passed      bool        `json:"passed"`
	Environment Environment `json:"environment"`
}

// Verdict is the judgement on one metric.
type Verdict string

// The verdicts.
const (
	Better    Verdict = "better"
	Worse     Verdict = "worse"
	Unchanged Verdict = "unchanged"
	TooNoisy  Verdict = "tooNoisy"
)

// Change is how one metric moved.
type Change struct {
	Metric         string `json:"metric"`
	HigherIsBetter bool   `json:"higherIsBetter"`
	// Exact marks a metric that machine noise does not move, so that one run a side can judge it.
	Exact bool `json:"exact"`
	// Base and New are medians, nil if a run of that side did not measure the metric.
	Base       *float64  `json:"base"`
	New        *float64  `json:"new"`
	BaseValues []float64 `json:"baseValues"`
	NewValues  []float64 `json:"newValues"`
	// ChangePercent is nil when the base is zero. LowPercent and HighPercent bound it with 95% confidence.
	ChangePercent *float64 `json:"changePercent"`
	LowPercent    *float64 `json:"lowPercent"`
	HighPercent   *float64 `json:"highPercent"`
	// PValue is adjusted for the number of metrics tested.
	PValue           *float64 `json:"pValue"`
	TolerancePercent float64  `json:"tolerancePercent"`
	Verdict          Verdict  `json:"verdict"`
	// Passed is false if this metric fails the comparison.
	Passed bool   `json:"passed"`
	Note   string `json:"note,omitempty"`
}

// WriteJSON writes the comparison as one JSON document.
func (c *Comparison) WriteJSON(w io.Writer) error { return writeJSON(w, c) }
