# Is accepted, and then denies every pod, because tolerations cannot be merged.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: atomic-list
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  reinvocationPolicy: Never
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: 'Object{spec: Object.spec{tolerations: [Object.spec.tolerations{operator: "Exists"}]}}'
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: atomic-list
spec:
  policyName: atomic-list
  matchResources:
    objectSelector:
      matchLabels: {case: atomic-list}
