# A burst through two mutating policies, with one claim for a MIG instance in each pod.
apiVersion: fleetsim/v1
kind: Scenario
name: mig
fleet:
- {name: gpu, count: 100, gpu: {model: H100-80GB, count: 8, mode: mig}}
manifests:
- {apiVersion: v1, kind: Namespace, metadata: {name: ml, labels: {team: research}}}
- ../../fixtures/policies/team-label.yaml
- ../../fixtures/policies/security-defaults.yaml
workloads:
- {name: load, namespace: ml, count: 400, gpu: {profile: 1g.10gb}}
expect:
- pods.running == pods.submitted
