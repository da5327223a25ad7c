# Takes a label from a ConfigMap in the pod's namespace, and denies the pod if there is none.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: params
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  paramKind: {apiVersion: v1, kind: ConfigMap}
  reinvocationPolicy: Never
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: 'Object{metadata: Object.metadata{labels: {"tier": params.data.tier}}}'
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: params
spec:
  policyName: params
  matchResources:
    objectSelector:
      matchLabels: {case: params}
  paramRef: {name: tier, parameterNotFoundAction: Deny}
