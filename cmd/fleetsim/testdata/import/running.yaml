# Five of the six L4 cards are taken, and the last is tainted.
apiVersion: resource.k8s.io/v1beta2
kind: DeviceTaintRule
metadata: {name: broken}
spec:
  deviceSelector: {driver: gpu.nvidia.com, pool: l4-1, device: gpu-0}
  taint: {key: example.com/xid, effect: NoSchedule}
---
apiVersion: v1
kind: Namespace
metadata: {name: ml}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: card, namespace: ml}
spec:
  spec:
    devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: ml}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeSelector: {kubernetes.io/hostname: l4-0}
      resourceClaims: [{name: gpu, resourceClaimTemplateName: card}]
      containers: [{name: c, image: web, env: [{name: TOKEN, value: HUSH}], resources: {claims: [{name: gpu}]}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: ml}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {containers: [{name: c, image: agent}]}
---
apiVersion: v1
kind: Pod
metadata: {name: extended, namespace: ml}
spec:
  containers: [{name: c, image: train, env: [{name: TOKEN, value: HUSH}], resources: {limits: {nvidia.com/gpu: 2}}}]
  nodeSelector: {kubernetes.io/hostname: l4-1}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: instance, namespace: ml}
spec:
  devices:
    requests:
    - name: gpu
      exactly:
        deviceClassName: mig.nvidia.com
        selectors: [{cel: {expression: 'device.attributes["gpu.nvidia.com"].profile == "3g.40gb"'}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: share, namespace: ml}
spec:
  replicas: 2
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: share}}
  template:
    metadata: {labels: {app: share}}
    spec:
      resourceClaims: [{name: gpu, resourceClaimName: instance}]
      containers: [{name: c, image: share, resources: {claims: [{name: gpu}]}}]
