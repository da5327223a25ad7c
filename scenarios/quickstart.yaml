# A first scenario: a fleet, a policy, two workloads, and what should be true at the end.
# Keep a copy to edit with:  fleetsim scenarios quickstart > mine.yaml
apiVersion: fleetsim/v1
kind: Scenario
name: quickstart
description: Training and inference share a small fleet, and two pods are told why they wait.

fleet:
# Nodes h100-0 and h100-1 publish each card as one DRA device: 16 in all.
- name: h100
  count: 2
  gpu: {model: H100-80GB, count: 8}
# This node publishes every way of cutting its 4 cards with MIG. A card has 7 compute slices.
- name: a100
  count: 1
  gpu: {model: A100-40GB, count: 4, mode: mig}

# Ordinary Kubernetes objects, applied before the first pod. Files and folders work here too.
manifests:
- apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingAdmissionPolicy
  metadata: {name: cost-centre}
  spec:
    reinvocationPolicy: Never
    matchConstraints:
      resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: 'Object{metadata: Object.metadata{labels: {"example.com/cost-centre": "research"}}}'
- apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingAdmissionPolicyBinding
  metadata: {name: cost-centre}
  spec: {policyName: cost-centre}

workloads:
# 4 pods of 4 cards take all the H100s.
- name: train
  count: 4
  gpu: {count: 4, model: H100-80GB}
# 4 cards of 7 slices hold 28 of these, so 2 must wait. Try --set fleet.a100.count=2.
- name: serve
  count: 30
  arrival: {rate: 20/s}
  gpu: {profile: 1g.5gb}

# CEL over the result. If any is false the run exits 1, which is all that a CI job needs.
expect:
- workloads.train.pods.running == 4
- workloads.serve.pods.running >= 28
- pending.all(p, p.cause == "exhausted")
- admission.policies["cost-centre"].mutated == pods.submitted
