package render

import (
	"io"
	"net/url"
	"path/filepath"
	"slices"

	"github.com/fleetsim/fleetsim/sim/verdict"
)

// These types are the part of SARIF 2.1.0 that code scanning reads.
type (
	sarifLog struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}
	sarifRun struct {
		Tool struct {
			Driver sarifDriver `json:"driver"`
		} `json:"tool"`
		Results []sarifResult `json:"results"`
	}
	sarifDriver struct {
		Name    string      `json:"name"`
		Version string      `json:"version"`
		Rules   []sarifRule `json:"rules"`
	}
	sarifRule struct {
		ID          verdict.Rule `json:"id"`
		Description sarifText    `json:"shortDescription"`
	}
	sarifText struct {
		Text string `json:"text"`
	}
	sarifResult struct {
		RuleID    verdict.Rule    `json:"ruleId"`
		RuleIndex int             `json:"ruleIndex"`
		Level     string          `json:"level"`
		Message   sarifText       `json:"message"`
		Locations []sarifLocation `json:"locations"`
	}
	sarifLocation struct {
		Physical struct {
			Artifact struct {
				URI string `json:"uri"`
			} `json:"artifactLocation"`
			Region struct {
				StartLine int `json:"startLine"`
			} `json:"region"`
		} `json:"physicalLocation"`
	}
)

var sarifLevels = map[verdict.Severity]string{verdict.Error: "error", verdict.Warning: "warning", verdict.Info: "note"}

// SARIF writes the findings for code scanning. The version is fleetsim's.
func SARIF(w io.Writer, r *verdict.Report, version string) error {
	run := sarifRun{Results: []sarifResult{}}
	rules := []sarifRule{}
	for _, finding := range r.Findings {
		rule := sarifRule{finding.Rule, sarifText{descriptions[finding.Rule]}}
		if !slices.Contains(rules, rule) {
			rules = append(rules, rule)
		}
		text := finding.Message
		if finding.Object != "" {
			text = finding.Object + ": " + text
		}
		if finding.Fix != "" {
			text += "\nFix: " + finding.Fix
		}
		var at sarifLocation
		at.Physical.Artifact.URI, at.Physical.Region.StartLine = uriOf(finding.File), max(1, finding.Line)
		run.Results = append(run.Results, sarifResult{finding.Rule, slices.Index(rules, rule), sarifLevels[finding.Severity], sarifText{text}, []sarifLocation{at}})
	}
	run.Tool.Driver = sarifDriver{"fleetsim", version, rules}
	return writeJSON(w, sarifLog{"https://json.schemastore.org/sarif-2.1.0.json", "2.1.0", []sarifRun{run}})
}

func uriOf(path string) string {
	uri := url.URL{Path: filepath.ToSlash(filepath.Clean(path))}
	if filepath.IsAbs(path) {
		uri.Scheme = "file"
	}
	return uri.String()
}
