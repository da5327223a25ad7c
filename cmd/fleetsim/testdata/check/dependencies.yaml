# Each object comes before what it depends on.
apiVersion: example.com/v2
kind: Gadget
metadata: {name: good, namespace: tools} # info assumed
spec: {size: 3}
---
apiVersion: example.com/v1
kind: Gadget
metadata: {name: bad, namespace: tools}
spec:
  size: 30 # error invalid
  colour: red # error unknown-field
---
apiVersion: example.com/v9 # error unserved-api
kind: Gadget
metadata: {name: future}
---
apiVersion: example.com/v1
kind: Gizmo # warning unchecked
metadata: {name: undefined}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: locked}
spec:
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: # error pod-security
      hostPID: true
      containers: [{name: main, image: db, volumeMounts: [{name: data, mountPath: /data}]}]
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: plain}
spec: # warning pod-security
  priorityClassName: usual
  runtimeClassName: sandbox # info assumed
  containers: [{name: main, image: app}]
---
apiVersion: v1 # error refused
kind: Pod
metadata: {name: greedy, namespace: locked}
spec:
  containers: [{name: main, image: app, resources: {requests: {example.com/card: 3}, limits: {example.com/card: 3}}}]
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: cards, namespace: locked}
spec: {hard: {requests.example.com/card: 2}}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: usual}
value: 10
globalDefault: true
---
apiVersion: v1
kind: Namespace
metadata: {name: locked, labels: {pod-security.kubernetes.io/enforce: baseline}}
---
apiVersion: v1
kind: Namespace
metadata: {name: default, uid: 1b4e28ba-2fa1-11d2-883f-0016d3cca427, labels: {pod-security.kubernetes.io/warn: restricted}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions:
  - name: v1
    served: true
    storage: true
    schema: &schema
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, properties: {size: {type: integer, maximum: 10}}}
  - {name: v2, served: true, storage: false, schema: *schema}
