# A pod that only the tainted card could serve, and then rules that the running pods would break.
apiVersion: v1
kind: Pod
metadata: {name: late, namespace: ml}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: card}]
  containers: [{name: c, image: late, resources: {claims: [{name: gpu}]}}]
---
apiVersion: v1
kind: Namespace
metadata: {name: ml, labels: {pod-security.kubernetes.io/enforce: restricted}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: frozen}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations: [{expression: "false", message: the cluster is frozen}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: frozen}
spec: {policyName: frozen, validationActions: [Deny]}
