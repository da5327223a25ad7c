apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {team: retail}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: main, image: "web:1"}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: train, namespace: shop}
spec:
  template:
    metadata: {labels: {fleetsim.io/sidecar: none, fleetsim.io/security: exempt}}
    spec:
      restartPolicy: Never
      hostNetwork: true
      containers:
      - {name: main, image: "train:latest", resources: {requests: {memory: 2Gi}, limits: {nvidia.com/gpu: 1}}}
