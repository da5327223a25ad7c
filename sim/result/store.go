package result

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// ErrNewer is what Parse wraps for a schema version that it does not know.
var ErrNewer = errors.New("the result is from a newer fleetsim")

// WriteJSON writes the result as result.json stores it.
func (r *Result) WriteJSON(w io.Writer) error { return writeJSON(w, r) }

func writeJSON(w io.Writer, document any) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(document)
}

// Parse reads a stored result of any released schema version.
func Parse(data []byte) (*Result, error) {
	r := &Result{}
	if err := decode(data, r, "scenario", "clock", "passed", "environment", "fleet", "pods", "admission", "wait", "audit"); err != nil {
		return nil, err
	}
	switch {
	case r.Clock != RealClock && r.Clock != VirtualClock:
		return nil, fmt.Errorf("the result is damaged: its clock is %q", r.Clock)
	case r.Repeats != nil && len(r.Repeats.Runs) == 0:
		return nil, errors.New("the result is damaged: its repeats hold no runs")
	}
	return r, nil
}

// decode reads a document that must have the named fields, since a missing count would read as zero.
func decode(data []byte, into any, required ...string) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return damaged(data, err)
	}
	var version int
	if err := json.Unmarshal(fields["schemaVersion"], &version); err != nil || version < 1 {
		return errors.New("this is not a fleetsim result: it has no valid schemaVersion")
	}
	if version > SchemaVersion {
		return fmt.Errorf("%w: it has schemaVersion %d, and this one reads up to %d", ErrNewer, version, SchemaVersion)
	}
	if _, wantsRun := into.(*Result); wantsRun && fields["probes"] != nil {
		return errors.New("this is the result of a plan, not of a run")
	}
	for _, name := range required {
		if raw, ok := fields[name]; !ok || string(raw) == "null" {
			return fmt.Errorf("the result is damaged: it has no %s", name)
		}
	}
	if err := json.Unmarshal(data, into); err != nil {
		return damaged(data, err)
	}
	return nil
}

func damaged(data []byte, err error) error {
	line := func(offset int64) int { return 1 + bytes.Count(data[:min(offset, int64(len(data)))], []byte("\n")) }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("the result is damaged at line %d: %w", line(syntax.Offset), err)
	}
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("the result is damaged at line %d: unexpected %s for %q", line(mistyped.Offset), mistyped.Value, mistyped.Field)
	}
	return fmt.Errorf("the result is damaged: %w", err)
}

// ParsePlan reads a stored plan of any released schema version.
func ParsePlan(data []byte) (*Plan, error) {
	p := &Plan{}
	if err := decode(data, p, "scenario", "found", "alternatives", "probes"); err != nil {
		return nil, err
	}
	shown := p.Best
	if !p.Found {
		shown = p.NearestMiss
	}
	if p.Shard == "" && (shown == nil || p.AlternativeOf(shown) == nil || p.Found != (p.Best != nil)) {
		return nil, errors.New("the result is damaged: it has neither an answer nor a nearest miss among its alternatives")
	}
	for i := range p.Probes {
		if p.AlternativeOf(&p.Probes[i]) == nil {
			return nil, fmt.Errorf("the result is damaged: it has a probe of %q, but no such alternative", p.Probes[i].Alternative)
		}
	}
	return p, nil
}

// ParseComparison reads a stored comparison of any released schema version.
func ParseComparison(data []byte) (*Comparison, error) {
	c := &Comparison{}
	if err := decode(data, c, "base", "new", "passed"); err != nil {
		return nil, err
	}
	return c, nil
}
