# Arrivals and departures over an hour. Scaling the rate and the duration alike gives the same events over any span.
apiVersion: fleetsim/v1
kind: Scenario
name: spread
clock: virtual
fleet:
- {name: gpu, count: 20, gpu: {model: H100-80GB, count: 8}}
manifests:
- {apiVersion: v1, kind: Namespace, metadata: {name: ml, labels: {team: research}}}
- ../../fixtures/policies/team-label.yaml
- ../../fixtures/policies/security-defaults.yaml
workloads:
- {name: load, namespace: ml, count: 720, arrival: {rate: 720/h}, duration: 10m, gpu: {count: 1}}
expect:
- pods.succeeded == pods.submitted
