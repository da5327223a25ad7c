package render

import "github.com/fleetsim/fleetsim/sim/verdict"

// descriptions says what each rule finds.
var descriptions = map[verdict.Rule]string{
	verdict.RuleUnreadable:    "Text that is not a Kubernetes object",
	verdict.RuleInvalid:       "A value that validation refuses",
	verdict.RuleUnknownField:  "A field that the kind does not have",
	verdict.RuleDroppedField:  "A field that the server accepts and throws away",
	verdict.RuleAddress:       "An IP address or CIDR that is not in canonical form",
	verdict.RuleRemovedAPI:    "An API version that has been removed",
	verdict.RuleUnservedAPI:   "An API that is off by default, or does not exist",
	verdict.RuleCompile:       "A CEL expression that does not compile",
	verdict.RulePodSecurity:   "A pod that breaks its namespace's Pod Security level",
	verdict.RuleRefused:       "Any other refusal, such as by a quota or a limit range",
	verdict.RuleServerWarning: "Any other warning from the server",
	verdict.RuleUnchecked:     "An object that the server could not judge",
	verdict.RuleAssumed:       "Something that the input needs and does not define",
	verdict.RuleDuplicate:     "An object that is defined twice",

	verdict.RuleGitRepo:      "A gitRepo volume, with which no pod starts",
	verdict.RuleExternalIPs:  "A Service with the deprecated externalIPs",
	verdict.RuleIPVS:         "kube-proxy in the deprecated ipvs mode",
	verdict.RuleIngressNginx: "Use of the retired ingress-nginx",
	verdict.RuleNodesProxy:   "RBAC that grants nodes/proxy",
	verdict.RuleHostUsers:    "Whether a pod could take hostUsers: false",
	verdict.RuleWebhook:      "Whether a webhook could become a policy",

	verdict.RulePolicyDenied:      "An object that a validating policy denies",
	verdict.RulePolicyWarned:      "An object that a validating policy warns about or audits",
	verdict.RulePolicyFailed:      "A policy that fails when it runs",
	verdict.RulePolicyAtomic:      "An ApplyConfiguration that names an atomic list, map or struct",
	verdict.RulePolicyType:        "An expression that does not fit the kind that its policy matches",
	verdict.RulePolicyUnbound:     "A policy without a binding, or a binding without a policy",
	verdict.RulePolicyParams:      "Parameters that a policy cannot get",
	verdict.RulePolicyUnmatched:   "A policy that matches or changes none of the objects",
	verdict.RulePolicyRepeats:     "A policy that changes its own result",
	verdict.RulePolicyOrder:       "Two policies whose result depends on their order",
	verdict.RuleGolden:            "A diff that is not the one in the golden file",
	verdict.RuleNowAccepted:       "An error of the older version that is gone",
	verdict.RuleStoredDifferently: "An object that the older version stores with other values",
}
