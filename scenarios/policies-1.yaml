# policies-0, policies-1, policies-10, policies-50 and webhook put the same load on the same fleet. Each has a
# cluster to itself, because every policy in a cluster is matched against every pod. Judge any two with:
#   fleetsim compare policies-1 webhook --metric 'admission.p*Ms'
apiVersion: fleetsim/v1
kind: Scenario
name: policies-1
description: What admission costs when one mutating policy hardens every pod.

fleet:
- {name: cpu, count: 10}

manifests:
- {library: security-defaults}

# A pace that 50 policies can keep. A P99 rests on the slowest 1%, so use more pods to steady it.
workloads:
- {name: web, count: 100, arrival: {rate: 10/s}}

expect:
- pods.running == pods.submitted && admission.count == pods.submitted
- admission.policies["security-defaults"].mutated == pods.submitted
