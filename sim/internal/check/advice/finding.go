package advice

import (
	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/verdict"
)

// On returns a finding at a field of an object, or at the object if field is empty.
func On(object manifest.Object, field string, severity verdict.Severity, rule verdict.Rule, message, fix string) verdict.Finding {
	at := object.LineOf(field)
	return verdict.Finding{Severity: severity, File: at.File, Line: at.Line, Object: object.ID(), Message: message, Fix: fix, Rule: rule, Field: field}
}
