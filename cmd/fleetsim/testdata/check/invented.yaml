apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: folklore}
spec: # error invalid
  matchConstraints:
    resourceRules: &pods
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
  - name: team
    expression: '"team" in namespaceLabels' # error does-not-compile
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: object.withField("spec.hostUsers", false) # error does-not-compile
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: 'Object{spec: Object.spec{hostUsers: object.spec.hostUsers.withDefault(false)}}' # error does-not-compile
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: folklore}
spec:
  policyName: folklore
  validationActions: [Audit] # error unknown-field
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: tiered}
spec:
  taints: [{key: tier, effect: NoSchedule}] # error unknown-field
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: card}
spec:
  spec:
    deviceClassName: tiered # error unknown-field
    allocationMode: All # error unknown-field
---
apiVersion: v1
kind: Pod
metadata: {name: claimant}
spec:
  resourceClaims: [{name: card, resourceClaimTemplateName: card}]
  containers:
  - name: main
    image: app
    resources:
      claims:
      - name: card
        resourceClaimName: card # error unknown-field
