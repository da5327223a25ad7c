// Package verdict defines what a check of manifests finds, as `fleetsim check --json` writes it.
package verdict

// Severity says whether a finding fails the check. Only an error does.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Info    Severity = "info"
)

// Finding is one thing to know about one object.
type Finding struct {
	Severity Severity `json:"severity"`
	File     string   `json:"file"`
	Line     int      `json:"line"`
	// Object is Kind/namespace/name or Kind/name. It is empty where the text could not be read as an object.
	Object  string `json:"object"`
	Message string `json:"message"`
	Fix     string `json:"fix"`
	Rule    Rule   `json:"rule"`
	// Field is the path of the field at fault, if there is one.
	Field string `json:"field,omitempty"`
}

// Status is what became of an object.
type Status string

// The statuses.
const (
	Passed Status = "passed"
	Failed Status = "failed"
	// Unchecked is for an object that the server could not judge.
	Unchecked Status = "unchecked"
)

// Object is one object of the input and what was found on it.
type Object struct {
	Object string `json:"object"`
	File   string `json:"file"`
	Line   int    `json:"line"`
	Status Status `json:"status"`
	// Findings are those of the report that concern this object.
	Findings []Finding `json:"-"`
}

// Change is one field that was added, removed or replaced. Values are JSON, and empty where the field is absent.
type Change struct {
	Field  string `json:"field"`
	Before Value  `json:"before,omitempty"`
	After  Value  `json:"after,omitempty"`
}

// Value is a JSON value as compact text.
type Value string

// MarshalJSON writes the value itself, not a string that holds it.
func (v Value) MarshalJSON() ([]byte, error) { return []byte(v), nil }

// UnmarshalJSON is the reverse of MarshalJSON.
func (v *Value) UnmarshalJSON(data []byte) error {
	*v = Value(data)
	return nil
}

func (c Change) String() string {
	switch {
	case c.Before == "":
		return "+ " + c.Field + ": " + string(c.After)
	case c.After == "":
		return "- " + c.Field + ": " + string(c.Before)
	}
	return "~ " + c.Field + ": " + string(c.Before) + " -> " + string(c.After)
}

// Mutation is what one run of one policy changed.
type Mutation struct {
	Policy  string   `json:"policy"`
	Changes []Change `json:"changes"`
}

// Denial is a validation of a policy that turned an object away.
type Denial struct {
	Policy  string `json:"policy"`
	Message string `json:"message"`
}

// Diff is what the policies do to an object, or to the pods that it makes.
type Diff struct {
	Object string `json:"object"`
	File   string `json:"file"`
	Line   int    `json:"line"`
	// Pods is set if the diff is that of the object's pods.
	Pods      bool       `json:"pods"`
	Mutations []Mutation `json:"mutations"`
	Denials   []Denial   `json:"denials"`
}

// Title names the subject of the diff.
func (d Diff) Title() string {
	if d.Pods {
		return "pods of " + d.Object
	}
	return d.Object
}

// Summary counts the objects by status, and the findings by severity.
type Summary struct {
	Objects   int `json:"objects"`
	Unchecked int `json:"unchecked"`
	Errors    int `json:"errors"`
	Warnings  int `json:"warnings"`
	Infos     int `json:"infos"`
	// Unchanged counts the errors and warnings that are left out because the older version has them too.
	Unchanged int `json:"unchanged"`
}

// Report is the outcome of a check.
type Report struct {
	Kubernetes string `json:"kubernetes"`
	// From is the older version that the findings are relative to, if any.
	From     string    `json:"from,omitempty"`
	Passed   bool      `json:"passed"`
	Summary  Summary   `json:"summary"`
	Findings []Finding `json:"findings"`
	Diffs    []Diff    `json:"diffs"`
	Objects  []Object  `json:"objects"`
}
