apiVersion: fleetsim/v1
kind: Scenario
name: against
scheduler: {profile: packed}
fleet:
- {name: gpu, count: 1, gpu: {model: H100-80GB, count: 4}}
manifests:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: default}, data: {a: b}}
- {apiVersion: v1, kind: Namespace, metadata: {name: ml, labels: {team: research}}}
- ../../fixtures/policies/team-label.yaml
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web, namespace: default}
  spec:
    replicas: 2
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec: {containers: [{name: main, image: registry.example.com/web:1}]}
workloads:
- {name: short, namespace: ml, count: 6, duration: 300ms, gpu: {count: 1}}
- {name: long, count: 9, after: short, gpu: {count: 1}}
events:
- {after: long, scaleFleet: {pool: gpu, count: 2}}
