# What a large dump repeats for each NODE: the node, a pod, and a pod with its claim.
apiVersion: v1
kind: Node
metadata: {name: NODE, uid: NODE, labels: {kubernetes.io/hostname: NODE}}
status:
  capacity: {cpu: "128", memory: 1Ti, pods: "110"}
  allocatable: {cpu: "127", memory: 1000Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: web-NODE-INDEX
  namespace: ml
  uid: pod-NODE-INDEX
  creationTimestamp: "2026-05-01T10:00:00Z"
  labels: {app: web, pod-template-hash: 6d4f9c}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-6d4f9c, uid: replicas, controller: true}]
spec:
  nodeName: NODE
  serviceAccountName: web
  containers:
  - name: server
    image: registry.example.com/ml/server:1
    args: [--port=8000, --model=/models/large]
    env: [{name: LOG_LEVEL, value: info}, {name: TOKEN, valueFrom: {secretKeyRef: {name: web, key: token}}}]
    resources: {requests: {cpu: "2", memory: 8Gi}}
    readinessProbe: {httpGet: {path: /health, port: 8000}, periodSeconds: 10}
    volumeMounts: [{name: kube-api-access, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}]
  volumes:
  - name: kube-api-access
    projected:
      sources:
      - serviceAccountToken: {expirationSeconds: 3607, path: token}
      - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
  tolerations:
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
status:
  phase: Running
  conditions:
  - {type: PodScheduled, status: "True", lastTransitionTime: "2026-05-01T10:00:00Z"}
  - {type: Initialized, status: "True", lastTransitionTime: "2026-05-01T10:00:01Z"}
  - {type: ContainersReady, status: "True", lastTransitionTime: "2026-05-01T10:00:09Z"}
  - {type: Ready, status: "True", lastTransitionTime: "2026-05-01T10:00:09Z"}
  containerStatuses:
  - {name: server, image: "registry.example.com/ml/server:1", ready: true, state: {running: {startedAt: "2026-05-01T10:00:05Z"}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-NODE-INDEX
  namespace: ml
  uid: pod-NODE-INDEX
  creationTimestamp: "2026-05-01T10:00:00Z"
  labels: {app: web, pod-template-hash: 6d4f9c}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-6d4f9c, uid: replicas, controller: true}]
spec:
  nodeName: NODE
  serviceAccountName: web
  resourceClaims: [{name: gpu, resourceClaimTemplateName: card}]
  containers:
  - name: server
    image: registry.example.com/ml/server:1
    args: [--port=8000, --model=/models/large]
    env: [{name: LOG_LEVEL, value: info}, {name: TOKEN, valueFrom: {secretKeyRef: {name: web, key: token}}}]
    resources: {requests: {cpu: "2", memory: 8Gi}, claims: [{name: gpu}]}
    readinessProbe: {httpGet: {path: /health, port: 8000}, periodSeconds: 10}
    volumeMounts: [{name: kube-api-access, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}]
  volumes:
  - name: kube-api-access
    projected:
      sources:
      - serviceAccountToken: {expirationSeconds: 3607, path: token}
      - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
  tolerations:
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
status:
  phase: Running
  resourceClaimStatuses: [{name: gpu, resourceClaimName: web-NODE-INDEX-gpu}]
  conditions:
  - {type: PodScheduled, status: "True", lastTransitionTime: "2026-05-01T10:00:00Z"}
  - {type: Initialized, status: "True", lastTransitionTime: "2026-05-01T10:00:01Z"}
  - {type: ContainersReady, status: "True", lastTransitionTime: "2026-05-01T10:00:09Z"}
  - {type: Ready, status: "True", lastTransitionTime: "2026-05-01T10:00:09Z"}
  containerStatuses:
  - {name: server, image: "registry.example.com/ml/server:1", ready: true, state: {running: {startedAt: "2026-05-01T10:00:05Z"}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata:
  name: web-NODE-INDEX-gpu
  namespace: ml
  annotations: {resource.kubernetes.io/pod-claim-name: gpu}
  finalizers: [resource.kubernetes.io/delete-protection]
  ownerReferences: [{apiVersion: v1, kind: Pod, name: web-NODE-INDEX, uid: pod-NODE-INDEX, controller: true}]
spec:
  devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com, allocationMode: ExactCount, count: 1}}]}
status:
  allocation:
    devices: {results: [{request: gpu, driver: gpu.nvidia.com, pool: NODE, device: gpu-INDEX}]}
    nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [NODE]}]}]}
  reservedFor: [{resource: pods, name: web-NODE-INDEX, uid: pod-NODE-INDEX}]
