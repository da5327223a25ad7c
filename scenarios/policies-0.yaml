# policies-0, policies-1, policies-10, policies-50 and webhook put the same load on the same fleet. Each has a
# cluster to itself, because every policy in a cluster is matched against every pod. Judge any two with:
#   fleetsim compare policies-1 webhook --metric 'admission.p*Ms'
apiVersion: fleetsim/v1
kind: Scenario
name: policies-0
description: What admission costs with no policy and no webhook, as a baseline.

fleet:
- {name: cpu, count: 10}

# A pace that 50 policies can keep. A P99 rests on the slowest 1%, so use more pods to steady it.
workloads:
- {name: web, count: 100, arrival: {rate: 10/s}}

expect:
- pods.running == pods.submitted && admission.count == pods.submitted
- counts.policyEvaluationsPerPod == 0
