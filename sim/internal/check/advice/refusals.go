package advice

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	netutils "k8s.io/utils/net"

	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/verdict"
)

// Subject is an object of the input, or a pod that it would make.
type Subject struct {
	manifest.Object
	// PodPrefix is the path of the pod's template, as in "spec.template.". It is empty for the object itself.
	PodPrefix string
}

// Finding places what was said about one of the subject's fields in the object's file.
func (s Subject) Finding(field string, severity verdict.Severity, rule verdict.Rule, message, fix string) verdict.Finding {
	if s.PodPrefix != "" {
		field, message = strings.TrimSuffix(s.PodPrefix+field, "."), "its pods: "+message
	}
	return On(s.Object, field, severity, rule, message, fix)
}

var (
	unknownField = regexp.MustCompile(`unknown field ("(?:[^"\\]|\\.)*")`)
	invalidValue = regexp.MustCompile(`^Invalid value: ("(?:[^"\\]|\\.)*"): `)
	undeclared   = regexp.MustCompile(`undeclared reference to '(\w+)'`)
	leadingField = regexp.MustCompile(`^(?:spec|metadata|template|data|subsets|endpoints|webhooks|rules)(?:\.\w+|\[[^\]]*\])+`)
	aboutAddress = regexp.MustCompile(`leading 0s|IPv4-mapped|beyond the prefix length|canonical form|must be a valid (IP address|CIDR)|non-standard (IP|CIDR)|CIDR value .* is ambiguous`)
)

// UnknownFields words a refusal by strict decoding, and gives nothing for any other.
func UnknownFields(object manifest.Object, status metav1.Status) (findings []verdict.Finding) {
	_, list, _ := strings.Cut(status.Message, "strict decoding error: ")
	for _, match := range unknownField.FindAllStringSubmatch(list, -1) {
		field, _ := strconv.Unquote(match[1])
		fix := "remove it, or correct its spelling or indentation"
		for _, mistake := range object.Mistakes {
			if mistake.Position == object.LineOf(field) && strings.HasPrefix(mistake.Cause, "unknown field "+source.Quote(field)) {
				fix = mistake.Fix
			}
		}
		findings = append(findings, On(object, field, verdict.Error, verdict.RuleUnknownField, "unknown field "+match[1], fix))
	}
	return findings
}

// Refusal words the server's refusal, with a finding for each cause.
func Refusal(s Subject, status metav1.Status) (findings []verdict.Finding) {
	if status.Details != nil {
		for _, cause := range status.Details.Causes {
			// A custom resource's CEL rules are skipped, with a cause of their own, when its schema already fails.
			if cause.Field != "" && !strings.Contains(cause.Message, "some validation rules were not checked") {
				findings = append(findings, fieldCause(s, cause))
			}
		}
	}
	if len(findings) == 0 && status.Reason == metav1.StatusReasonBadRequest {
		// The server stops at the first value of a wrong type, and knows no line.
		for _, mistake := range s.Mistakes {
			finding := s.Finding("", verdict.Error, verdict.RuleInvalid, mistake.Cause, mistake.Fix)
			if finding.Line = mistake.Line; strings.HasPrefix(mistake.Cause, "unknown field") {
				finding.Rule = verdict.RuleUnknownField
			}
			findings = append(findings, finding)
		}
	}
	if len(findings) > 0 {
		return findings
	}
	message := status.Message
	if _, reason, ok := strings.Cut(message, " is forbidden: "); ok {
		message = reason
	}
	if strings.HasPrefix(message, "violates PodSecurity") {
		return []verdict.Finding{s.Finding("spec", verdict.Error, verdict.RulePodSecurity, message, podSecurityFix)}
	}
	return []verdict.Finding{s.Finding("", verdict.Error, verdict.RuleRefused, "refused: "+message, "change the object as the message asks, or the quota, limit range or class that it names")}
}

const podSecurityFix = "set the fields that the message names, or choose another level in the namespace's pod-security.kubernetes.io labels"

func fieldCause(s Subject, cause metav1.StatusCause) verdict.Finding {
	field := strings.TrimPrefix(cause.Field, "<nil>")
	message, rule := strings.TrimPrefix(field+": "+cause.Message, ": "), verdict.RuleInvalid
	name := cmp.Or(field, "the object")
	fix := "change " + name + " as the message asks"
	_, compilation, failedToCompile := strings.Cut(cause.Message, "compilation failed: ")
	switch {
	case failedToCompile:
		message, rule, fix = field+" does not compile: "+CompileErrors(compilation), verdict.RuleCompile, fixForCEL(field, compilation)
	case aboutAddress.MatchString(cause.Message):
		rule, fix = verdict.RuleAddress, fixForAddress(cause.Message)
	case field == "spec.reinvocationPolicy":
		fix = "add reinvocationPolicy: Never, or IfNeeded to run again after other changes"
	case strings.HasSuffix(field, "paramRef.parameterNotFoundAction"):
		fix = "add parameterNotFoundAction: Deny, or Allow to skip the policy when there are no parameters"
	case strings.Contains(cause.Message, "when `hostUsers` is false"):
		fix = "remove hostUsers: false, or " + name
	case cause.Type == metav1.CauseTypeFieldValueRequired:
		fix = "add " + name
	case cause.Type == metav1.CauseTypeForbidden:
		fix = "remove " + name + ", or what it conflicts with"
	case cause.Type == metav1.CauseTypeFieldValueDuplicate:
		fix = "give each entry a value of its own"
	case cause.Type == metav1.CauseTypeFieldValueNotSupported:
		fix = "use one of the supported values"
	case cause.Type == metav1.CauseTypeFieldValueNotFound:
		fix = "define what " + name + " refers to, or correct the name"
	}
	return s.Finding(field, verdict.Error, rule, message, fix)
}

// CompileErrors leaves out the excerpts of the expression, which are drawn for a terminal.
func CompileErrors(text string) string {
	var lines []string
	for line := range strings.SplitSeq(text, "\n") {
		if line != "" && !strings.HasPrefix(line, " |") {
			lines = append(lines, strings.TrimSuffix(strings.Replace(line, "ERROR: <input>:", "", 1), " (in container '')"))
		}
	}
	return strings.Join(lines, "; ")
}

var celForms = map[string]string{
	"withField":       "withField does not exist: build the change as a value, as in Object{spec: Object.spec{hostUsers: false}}",
	"withDefault":     "withDefault does not exist: read an optional field, as in object.spec.?hostUsers.orValue(false)",
	"namespaceLabels": `namespaceLabels does not exist: read namespaceObject.metadata.labels["KEY"] in a variable or mutation, and match with a namespaceSelector`,
	"params":          "set spec.paramKind, without which there is no params",
	"variables":       "a match condition cannot read variables: write the expression out",
}

func fixForCEL(field, compilation string) string {
	var fixes []string
	for _, match := range undeclared.FindAllStringSubmatch(compilation, -1) {
		if form := celForms[match[1]]; form != "" && !slices.Contains(fixes, form) {
			fixes = append(fixes, form)
		}
	}
	return cmp.Or(strings.Join(fixes, "; "), "correct "+field+" at the line:column that the message gives")
}

// fixForAddress reads an address as Kubernetes always has: leading zeros are decimal.
func fixForAddress(message string) string {
	var value string
	if match := invalidValue.FindStringSubmatch(message); match != nil {
		value, _ = strconv.Unquote(match[1])
	}
	if ip := netutils.ParseIPSloppy(value); ip != nil && !strings.Contains(message, "valid CIDR") {
		return "write " + ip.String()
	}
	ip, network, err := netutils.ParseCIDRSloppy(value)
	switch {
	case err != nil || strings.Contains(message, "valid IP address"):
		return "write it in the form that the message shows"
	case ip.Equal(network.IP):
		return "write " + network.String()
	case ip.To4() != nil:
		return fmt.Sprintf("write %s for the network, or %s/32 for the one address", network, ip)
	}
	return fmt.Sprintf("write %s for the network, or %s/128 for the one address", network, ip)
}

var deprecatedAPI = regexp.MustCompile(`^\S+ \w+ is deprecated in v(\d\.\d{1,2})\+`)

// Warning words a warning of that release's server. It gives false for those that another rule tells better.
func Warning(s Subject, text, release string) (verdict.Finding, bool) {
	field := leadingField.FindString(text)
	switch since := deprecatedAPI.FindStringSubmatch(text); {
	// Without linker flags k8s.io/apiserver/pkg/endpoints/installer.go knows no version, and warns of future deprecations too.
	case since != nil && !Reached(release, since[1]):
		return verdict.Finding{}, false
	case strings.HasSuffix(field, ".gitRepo"), strings.HasPrefix(text, "spec.externalIPs is deprecated"):
		return verdict.Finding{}, false
	case strings.HasPrefix(text, "would violate PodSecurity"):
		if _, prefix := PodTemplate(s.Typed()); s.PodPrefix == "" {
			field = prefix
		}
		return s.Finding(field+"spec", verdict.Warning, verdict.RulePodSecurity, text, podSecurityFix), true
	case strings.HasPrefix(text, "Validation failed for ValidatingAdmissionPolicy"):
		return s.Finding("", verdict.Warning, verdict.RulePolicyWarned, text, "change the object as the policy asks, before its binding moves from Warn to Deny"), true
	case strings.Contains(text, "; use "):
		return s.Finding(field, verdict.Warning, verdict.RuleServerWarning, text, text[strings.Index(text, "; use ")+2:]), true
	case aboutAddress.MatchString(text):
		return s.Finding(field, verdict.Warning, verdict.RuleAddress, text, "write it in the form that the message shows"), true
	}
	return s.Finding(field, verdict.Warning, verdict.RuleServerWarning, text, "change "+cmp.Or(field, "the object")+" as the warning asks"), true
}
