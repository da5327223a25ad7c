# A burst measures throughput: every pod is sent at once, and the control plane works flat out.
# Its latencies are mostly queueing, so measure those with admission-latency.
#
# For upstream's scheduler:  --set scheduler.profile=stock
# For a smaller run:         --set fleet.h100.count=100 --set workloads.train.count=400
apiVersion: fleetsim/v1
kind: Scenario
name: whole-gpu-1000
description: How fast 4,000 pods pass two policies and get a whole card each on 1,000 nodes.

fleet:
- name: h100
  count: 1000
  gpu: {model: H100-80GB, count: 8}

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

workloads:
# Without `arrival` the pods come all at once, and without `duration` they never end.
- name: train
  namespace: ml
  count: 4000
  gpu: {count: 1}

# These hold at any size, and on any machine. Gate speed with `fleetsim compare`.
expect:
- pods.running == pods.submitted
- gpu.allocatedPercent == 100 * pods.submitted / fleet.gpus
- admission.policies["team-label"].mutated == pods.submitted
- admission.policies["no-escalation"].mutated == pods.submitted
