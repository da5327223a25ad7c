# Denies images tagged latest, unless the pod is named "excused".
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: pinned-images
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
  - {name: not-excused, expression: object.metadata.name != "excused"}
  variables:
  - {name: floating, expression: 'object.spec.containers.map(c, c.image).filter(i, i.endsWith(":latest"))'}
  validations:
  - expression: authorizer.group("").resource("pods").namespace(request.namespace).check("create").allowed()
  - expression: size(variables.floating) == 0
    messageExpression: '"pin " + variables.floating[0]'
    reason: Forbidden
  auditAnnotations:
  - {key: floating, valueExpression: string(size(variables.floating))}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: pinned-images
spec:
  policyName: pinned-images
  matchResources:
    objectSelector:
      matchLabels: {case: pinned-images}
  validationActions: [Deny]
