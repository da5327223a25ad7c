# An older cluster's dump, without namespaces, classes or templates. Of the nodes that are up, only east has a free card.
apiVersion: v1
kind: Node
metadata: {name: east}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: resource.k8s.io/v1beta1
kind: ResourceSlice
metadata: {name: east, ownerReferences: [{apiVersion: v1, kind: Node, name: east, uid: old, controller: true}]}
spec:
  driver: gpu.nvidia.com
  nodeName: east
  pool: {name: east, generation: 1, resourceSliceCount: 1}
  devices:
  - {name: gpu-0, basic: {attributes: {type: {string: gpu}}}}
  - {name: gpu-1, basic: {attributes: {type: {string: gpu}}}}
---
apiVersion: v1
kind: Node
metadata: {name: west}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: resource.k8s.io/v1beta1
kind: ResourceSlice
metadata: {name: west, ownerReferences: [{apiVersion: v1, kind: Node, name: west, uid: old, controller: true}]}
spec:
  driver: gpu.nvidia.com
  nodeName: west
  pool: {name: west, generation: 1, resourceSliceCount: 1}
  devices:
  - {name: gpu-0, basic: {attributes: {type: {string: gpu}}}}
  - {name: gpu-1, basic: {attributes: {type: {string: gpu}}}}
---
apiVersion: v1
kind: Node
metadata: {name: down}
spec: {taints: [{key: node.kubernetes.io/unreachable, effect: NoSchedule}]}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
  conditions: [{type: Ready, status: "Unknown"}]
---
apiVersion: resource.k8s.io/v1beta1
kind: ResourceSlice
metadata: {name: down, ownerReferences: [{apiVersion: v1, kind: Node, name: down, uid: old, controller: true}]}
spec:
  driver: gpu.nvidia.com
  nodeName: down
  pool: {name: down, generation: 1, resourceSliceCount: 1}
  devices:
  - {name: gpu-0, basic: {attributes: {type: {string: gpu}}}}
  - {name: gpu-1, basic: {attributes: {type: {string: gpu}}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-a
  namespace: ml
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: old, controller: true}]
spec:
  nodeName: east
  serviceAccountName: runner
  runtimeClassName: nvidia
  priorityClassName: serving
  priority: 100
  containers: [{name: c, image: i}]
  resourceClaims: [{name: gpu, resourceClaimTemplateName: card}]
status:
  resourceClaimStatuses: [{name: gpu, resourceClaimName: web-a-gpu}]
---
apiVersion: resource.k8s.io/v1beta1
kind: ResourceClaim
metadata: {name: web-a-gpu, namespace: ml, finalizers: [resource.kubernetes.io/delete-protection]}
spec: {devices: {requests: [{name: gpu, deviceClassName: gpu.nvidia.com}]}}
status:
  allocation: {devices: {results: [{request: gpu, driver: gpu.nvidia.com, pool: east, device: gpu-1}]}}
  reservedFor: [{resource: pods, name: web-a, uid: old}]
---
apiVersion: v1
kind: Pod
metadata:
  name: web-b
  namespace: ml
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: old, controller: true}]
spec:
  nodeName: west
  serviceAccountName: runner
  runtimeClassName: nvidia
  priorityClassName: serving
  priority: 100
  containers: [{name: c, image: i}]
  resourceClaims: [{name: gpu, resourceClaimTemplateName: card}]
status:
  resourceClaimStatuses: [{name: gpu, resourceClaimName: web-b-gpu}]
---
apiVersion: resource.k8s.io/v1beta1
kind: ResourceClaim
metadata: {name: web-b-gpu, namespace: ml, finalizers: [resource.kubernetes.io/delete-protection]}
spec: {devices: {requests: [{name: gpu, deviceClassName: gpu.nvidia.com}]}}
status:
  allocation: {devices: {results: [{request: gpu, driver: gpu.nvidia.com, pool: west, device: gpu-0}]}}
  reservedFor: [{resource: pods, name: web-b, uid: old}]
---
apiVersion: v1
kind: Pod
metadata:
  name: db-0
  namespace: ml
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: old, controller: true}]
spec:
  nodeName: west
  serviceAccountName: runner
  runtimeClassName: nvidia
  priorityClassName: serving
  priority: 100
  containers: [{name: c, image: i}]
  resourceClaims: [{name: gpu, resourceClaimTemplateName: card}]
status:
  resourceClaimStatuses: [{name: gpu, resourceClaimName: db-0-gpu}]
---
apiVersion: resource.k8s.io/v1beta1
kind: ResourceClaim
metadata: {name: db-0-gpu, namespace: ml, finalizers: [resource.kubernetes.io/delete-protection]}
spec: {devices: {requests: [{name: gpu, deviceClassName: gpu.nvidia.com}]}}
status:
  allocation: {devices: {results: [{request: gpu, driver: gpu.nvidia.com, pool: west, device: gpu-1}]}}
  reservedFor: [{resource: pods, name: db-0, uid: old}]
---
apiVersion: v1
kind: Pod
metadata:
  name: agent-x
  namespace: ml
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, uid: old, controller: true}]
spec:
  nodeName: west
  serviceAccountName: runner
  runtimeClassName: nvidia
  priorityClassName: serving
  priority: 100
  containers: [{name: c, image: i}]
