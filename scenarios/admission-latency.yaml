# Latency needs a paced load. Pods arrive on schedule whether or not earlier ones are done, at a
# rate that leaves the machine idle most of the time. If it was not, a `saturated` finding says so.
#
# Put your own policies under `manifests`, as files or folders, and judge a change to them with:
#   fleetsim compare before.yaml after.yaml --metric 'admission.p*Ms'
apiVersion: fleetsim/v1
kind: Scenario
name: admission-latency
description: What three mutating policies add to a pod create, at P50 and P99.

fleet:
- name: l4
  count: 20
  gpu: {model: L4, count: 8}

manifests:
- {apiVersion: v1, kind: Namespace, metadata: {name: ml, labels: {team: research}}}
- apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingAdmissionPolicy
  metadata: {name: team-label}
  spec:
    reinvocationPolicy: Never
    matchConstraints:
      resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: 'Object{metadata: Object.metadata{labels: {"team": namespaceObject.metadata.labels.team}}}'
- apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingAdmissionPolicyBinding
  metadata: {name: team-label}
  spec:
    policyName: team-label
    matchResources:
      namespaceSelector:
        matchExpressions: [{key: team, operator: Exists}]
- apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingAdmissionPolicy
  metadata: {name: no-escalation}
  spec:
    reinvocationPolicy: Never
    matchConstraints:
      resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          Object{spec: Object.spec{containers: object.spec.containers.map(c, Object.spec.containers{
            name: c.name,
            securityContext: Object.spec.containers.securityContext{allowPrivilegeEscalation: false}})}}
- apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingAdmissionPolicyBinding
  metadata: {name: no-escalation}
  spec: {policyName: no-escalation}
# A policy costs time even where it changes nothing: its match conditions run on every pod.
- apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingAdmissionPolicy
  metadata: {name: gpu-toleration}
  spec:
    reinvocationPolicy: Never
    matchConstraints:
      resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    matchConditions:
    - {name: has-a-claim, expression: has(object.spec.resourceClaims)}
    mutations:
    # Tolerations are an atomic list, which only a JSON patch can add to.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: "add", path: "/spec/tolerations/-",
            value: Object.spec.tolerations{key: "nvidia.com/gpu", operator: "Exists"}}]
- apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingAdmissionPolicyBinding
  metadata: {name: gpu-toleration}
  spec: {policyName: gpu-toleration}

# 500 pods in 20 seconds. A P99 rests on the slowest 1%, so use more pods to steady it.
workloads:
- name: web
  namespace: ml
  count: 400
  arrival: {rate: 20/s}
- name: serve
  namespace: ml
  count: 100
  arrival: {rate: 5/s}
  gpu: {count: 1}

# Add a budget that suits your machine, such as: admission.p99Ms < 20
expect:
- pods.running == pods.submitted && admission.count == pods.submitted
- admission.policies["team-label"].mutated == pods.submitted
- admission.policies["no-escalation"].mutated == pods.submitted
- admission.policies["gpu-toleration"].mutated == workloads.serve.pods.submitted
