# A burst through two mutating policies, with one claim for a whole card in each pod.
apiVersion: fleetsim/v1
kind: Scenario
name: whole
fleet:
- {name: gpu, count: 100, gpu: {model: H100-80GB, count: 8}}
manifests:
- {apiVersion: v1, kind: Namespace, metadata: {name: ml, labels: {team: research}}}
- ../../fixtures/policies/team-label.yaml
- ../../fixtures/policies/security-defaults.yaml
workloads:
- {name: load, namespace: ml, count: 400, gpu: {count: 1}}
expect:
- pods.running == pods.submitted
