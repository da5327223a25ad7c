# Copies a label that reinvoked-writer sets, which works in either order only through reinvocation.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: reinvoked-reader
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  reinvocationPolicy: IfNeeded
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: 'Object{metadata: Object.metadata{labels: {"read": object.metadata.labels.?written.orValue("nothing")}}}'
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: reinvoked-reader
spec:
  policyName: reinvoked-reader
  matchResources:
    objectSelector:
      matchLabels: {case: reinvoked}
