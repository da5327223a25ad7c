package verdict

// Rule names a kind of finding, for scripts and code scanning.
type Rule string

// The rules. docs/check.md and docs/policies.md say what each finds.
const (
	RuleUnreadable    Rule = "unreadable"
	RuleInvalid       Rule = "invalid"
	RuleUnknownField  Rule = "unknown-field"
	RuleDroppedField  Rule = "dropped-field"
	RuleAddress       Rule = "ip-address"
	RuleRemovedAPI    Rule = "removed-api"
	RuleUnservedAPI   Rule = "unserved-api"
	RuleCompile       Rule = "does-not-compile"
	RulePodSecurity   Rule = "pod-security"
	RuleRefused       Rule = "refused"
	RuleServerWarning Rule = "server-warning"
	RuleUnchecked     Rule = "unchecked"
	RuleAssumed       Rule = "assumed"
	RuleDuplicate     Rule = "duplicate"

	RuleGitRepo      Rule = "git-repo"
	RuleExternalIPs  Rule = "external-ips"
	RuleIPVS         Rule = "ipvs"
	RuleIngressNginx Rule = "ingress-nginx"
	RuleNodesProxy   Rule = "nodes-proxy"
	RuleHostUsers    Rule = "host-users"
	RuleWebhook      Rule = "webhook"

	RulePolicyDenied      Rule = "policy-denied"
	RulePolicyWarned      Rule = "policy-warned"
	RulePolicyFailed      Rule = "policy-failed"
	RulePolicyAtomic      Rule = "policy-atomic"
	RulePolicyType        Rule = "policy-type"
	RulePolicyUnbound     Rule = "policy-unbound"
	RulePolicyParams      Rule = "policy-params"
	RulePolicyUnmatched   Rule = "policy-unmatched"
	RulePolicyRepeats     Rule = "policy-not-idempotent"
	RulePolicyOrder       Rule = "policy-order"
	RuleGolden            Rule = "golden"
	RuleNowAccepted       Rule = "now-accepted"
	RuleStoredDifferently Rule = "stored-differently"
)
