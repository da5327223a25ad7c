package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fleetsim/fleetsim/sim/internal/check/advice"
	"github.com/fleetsim/fleetsim/sim/internal/check/diff"
	"github.com/fleetsim/fleetsim/sim/internal/check/trial"
	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/verdict"
)

// upgrade is one object's move from an older release.
type upgrade struct {
	object manifest.Object
	from   string
}

// changes keeps the findings that the upgrade brings, adds what it ends, and counts the problems that it leaves.
func (u upgrade) changes(findings []verdict.Finding, now, before trial.Outcome) (kept []verdict.Finding, unchanged int) {
	wasUnserved := slices.ContainsFunc(before.Findings, isUnserved)
	wasAccepted := !slices.ContainsFunc(before.Findings, isError)
	for _, finding := range findings {
		byServer := slices.ContainsFunc(now.Findings, same(finding))
		switch {
		// Nobody can tell what changes for an object that neither release could judge.
		case finding.Rule == verdict.RuleUnchecked, u.broughtBy(finding):
			kept = append(kept, finding)
		case byServer && !slices.ContainsFunc(before.Findings, same(finding)):
			if isError(finding) && wasAccepted {
				finding.Message += " (" + u.from + " accepts it)"
			}
			kept = append(kept, finding)
		case finding.Severity == verdict.Info:
		case wasUnserved && !slices.ContainsFunc(now.Findings, isUnserved):
			kept = append(kept, finding)
		default:
			unchanged++
		}
	}
	if !slices.ContainsFunc(now.Findings, isError) {
		for _, old := range before.Findings {
			if isError(old) {
				old.Severity, old.Rule, old.Fix = verdict.Info, verdict.RuleNowAccepted, "apply it only once every API server runs "+trial.Latest
				old.Message = fmt.Sprintf("%s accepts what %s refuses: %s", trial.Latest, u.from, old.Message)
				kept = append(kept, old)
			}
		}
	}
	return append(kept, u.storedDifferently(now, before)...), unchanged
}

// broughtBy is true of a finding that dates from a later release, though emulation shows it in both.
func (u upgrade) broughtBy(finding verdict.Finding) bool {
	release := advice.ChangedIn[finding.Rule]
	if finding.Rule == verdict.RuleRemovedAPI {
		release = advice.RemovedIn(u.object.GroupVersionKind())
	}
	return release != "" && !advice.Reached(u.from, release)
}

// storedDifferently finds new defaults, and fields that used to be dropped and now take effect.
func (u upgrade) storedDifferently(now, before trial.Outcome) []verdict.Finding {
	old, oldErr := diff.Parse(before.Stored)
	stored, err := diff.Parse(now.Stored)
	if oldErr != nil || err != nil { // One of them refused it.
		return nil
	}
	var lines []string
	for _, change := range diff.Changes(old, stored) {
		lines = append(lines, change.String())
	}
	if len(lines) == 0 {
		return nil
	}
	severity, field := verdict.Info, ""
	for _, f := range before.Findings {
		if f.Rule == verdict.RuleDroppedField && !slices.ContainsFunc(now.Findings, same(f)) {
			severity, field = verdict.Warning, f.Field
			break
		}
	}
	return []verdict.Finding{advice.On(u.object, field, severity, verdict.RuleStoredDifferently,
		fmt.Sprintf("%s stores it differently from %s:\n%s", trial.Latest, u.from, strings.Join(lines, "\n")),
		"make sure that you want these values in effect, or set them yourself")}
}

func isError(f verdict.Finding) bool { return f.Severity == verdict.Error }

func isUnserved(f verdict.Finding) bool {
	return f.Rule == verdict.RuleUnservedAPI || f.Rule == verdict.RuleRemovedAPI
}

// same ignores the list of policies that changed an object, which an older release may not have run.
func same(a verdict.Finding) func(verdict.Finding) bool {
	gist := func(f verdict.Finding) string {
		message, _, _ := strings.Cut(f.Message, " (as changed by ")
		return message
	}
	return func(b verdict.Finding) bool {
		return a.Rule == b.Rule && a.Severity == b.Severity && a.Field == b.Field && gist(a) == gist(b)
	}
}
