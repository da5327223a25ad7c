# The project gates its own CI on the work per pod in this scenario, which the machine's speed hardly moves:
#
#   bin/fleetsim compare bench/counts/baseline.json bench/counts/scenario.yaml --metric 'counts.*' --metric scheduler.attempts --tolerance 2%
#
# After a change that is meant to move a count, store the baseline again:
#
#   bin/fleetsim run bench/counts/scenario.yaml --json > bench/counts/baseline.json
apiVersion: fleetsim/v1
kind: Scenario
name: counts
description: Whole cards and MIG instances come, queue and go, through two policies.
clock: virtual
fleet:
- {name: whole, count: 3, gpu: {model: H100-80GB, count: 4}}
- {name: sliced, count: 2, gpu: {model: A100-80GB, count: 2, mode: mig}}
manifests:
- {apiVersion: v1, kind: Namespace, metadata: {name: ml, labels: {team: research}}}
- ../../fixtures/policies/team-label.yaml
- ../../fixtures/policies/security-defaults.yaml
workloads:
- {name: train, namespace: ml, count: 60, arrival: {poisson: 40/h}, duration: {exponential: 20m}, gpu: {count: 1, model: H100-80GB}}
- {name: chat, namespace: ml, count: 100, arrival: {poisson: 60/h}, duration: {exponential: 15m}, gpu: {profile: 1g.10gb}}
- {name: batch, namespace: ml, count: 30, arrival: {poisson: 20/h}, duration: {exponential: 15m}, gpu: {profile: 3g.40gb}}
expect:
- pods.succeeded == pods.submitted
