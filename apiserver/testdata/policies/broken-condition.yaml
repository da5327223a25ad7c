# Has a match condition that fails to evaluate.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: broken-condition
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  reinvocationPolicy: Never
  matchConditions:
  - {name: absent, expression: object.metadata.labels.absent == "x"}
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: '[JSONPatch{op: "add", path: "/spec/hostname", value: "never"}]'
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: broken-condition
spec:
  policyName: broken-condition
  matchResources:
    objectSelector:
      matchLabels: {case: broken-condition}
