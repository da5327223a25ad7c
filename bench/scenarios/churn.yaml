# Pods that stay fill 90% of the fleet. Short pods then pass through the rest as fast as they can.
apiVersion: fleetsim/v1
kind: Scenario
name: churn
fleet:
- {name: gpu, count: 100, gpu: {model: H100-80GB, count: 8}}
manifests:
- {apiVersion: v1, kind: Namespace, metadata: {name: ml, labels: {team: research}}}
- ../../fixtures/policies/team-label.yaml
- ../../fixtures/policies/security-defaults.yaml
workloads:
- {name: fill, namespace: ml, count: 720, gpu: {count: 1}}
- {name: churn, namespace: ml, count: 720, after: fill, duration: 100ms, gpu: {count: 1}}
expect:
- workloads["fill"].pods.running + workloads["churn"].pods.succeeded == pods.submitted
