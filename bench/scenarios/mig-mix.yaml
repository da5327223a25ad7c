# A burst of three MIG sizes, which gives the packed profile something to weigh.
apiVersion: fleetsim/v1
kind: Scenario
name: mig-mix
fleet:
- {name: gpu, count: 100, gpu: {model: H100-80GB, count: 8, mode: mig}}
manifests:
- {apiVersion: v1, kind: Namespace, metadata: {name: ml, labels: {team: research}}}
- ../../fixtures/policies/team-label.yaml
- ../../fixtures/policies/security-defaults.yaml
workloads:
- {name: small, namespace: ml, count: 200, gpu: {profile: 1g.10gb}}
- {name: medium, namespace: ml, count: 100, gpu: {profile: 2g.20gb}}
- {name: large, namespace: ml, count: 100, gpu: {profile: 3g.40gb}}
expect:
- pods.running == pods.submitted
