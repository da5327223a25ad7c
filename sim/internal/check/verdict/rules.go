package verdict

// Rule names a kind of finding, for scripts and code scanning.
type Rule string

// The rules. Descriptions says what each means.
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

// Descriptions says what each rule finds.
var Descriptions = map[Rule]string{
	RuleUnreadable:    "Text that is not a Kubernetes object",
	RuleInvalid:       "A value that validation refuses",
	RuleUnknownField:  "A field that the kind does not have",
	RuleDroppedField:  "A field that the server accepts and throws away",
	RuleAddress:       "An IP address or CIDR that is not in canonical form",
	RuleRemovedAPI:    "An API version that has been removed",
	RuleUnservedAPI:   "An API that is off by default, or does not exist",
	RuleCompile:       "A CEL expression that does not compile",
	RulePodSecurity:   "A pod that breaks its namespace's Pod Security level",
	RuleRefused:       "Any other refusal, such as by a quota or a limit range",
	RuleServerWarning: "Any other warning from the server",
	RuleUnchecked:     "An object that the server could not judge",
	RuleAssumed:       "Something that the input needs and does not define",
	RuleDuplicate:     "An object that is defined twice",

	RuleGitRepo:      "A gitRepo volume, with which no pod starts",
	RuleExternalIPs:  "A Service with the deprecated externalIPs",
	RuleIPVS:         "kube-proxy in the deprecated ipvs mode",
	RuleIngressNginx: "Use of the retired ingress-nginx",
	RuleNodesProxy:   "RBAC that grants nodes/proxy",
	RuleHostUsers:    "Whether a pod could take hostUsers: false",
	RuleWebhook:      "Whether a webhook could become a policy",

	RulePolicyDenied:      "An object that a validating policy denies",
	RulePolicyWarned:      "An object that a validating policy warns about or audits",
	RulePolicyFailed:      "A policy that fails when it runs",
	RulePolicyAtomic:      "An ApplyConfiguration that names an atomic list, map or struct",
	RulePolicyType:        "An expression that does not fit the kind that its policy matches",
	RulePolicyUnbound:     "A policy without a binding, or a binding without a policy",
	RulePolicyParams:      "Parameters that a policy cannot get",
	RulePolicyUnmatched:   "A policy that matches or changes none of the objects",
	RulePolicyRepeats:     "A policy that changes its own result",
	RulePolicyOrder:       "Two policies whose result depends on their order",
	RuleGolden:            "A diff that is not the one in the golden file",
	RuleNowAccepted:       "An error of the older version that is gone",
	RuleStoredDifferently: "An object that the older version stores with other values",
}
