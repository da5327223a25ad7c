# An alpha feature, switched on by its gate. Upstream's PVC protection controller then keeps the condition
# Unused on each claim: true while no unfinished pod names it.
apiVersion: fleetsim/v1
kind: Scenario
name: unused-volumes
description: Which volume claims no pod uses, and since when, by the alpha Unused condition.
clock: virtual

cluster:
  featureGates: {PersistentVolumeClaimUnusedSinceTime: true}

fleet:
- {name: cpu, count: 1}

x-claim: &claim {accessModes: [ReadWriteOnce], resources: {requests: {storage: 100Gi}}}

manifests:
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: disk}
  spec:
    accessModes: [ReadWriteOnce]
    capacity: {storage: 100Gi}
    claimRef: {namespace: default, name: checkpoints}
    csi: {driver: disks.example.com, volumeHandle: disk}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: checkpoints}, spec: *claim}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: forgotten}, spec: *claim}

workloads:
- name: train
  count: 1
  start: 1h
  duration: 2h
  template:
    spec:
      containers: [{name: main, image: registry.example.com/train:1}]
      volumes: [{name: checkpoints, persistentVolumeClaim: {claimName: checkpoints}}]

events:
- at: 2h
  expect:
  - '!volumeClaims["default/checkpoints"].unused'

expect:
- pods.succeeded == 1
- volumeClaims["default/checkpoints"].unused && volumeClaims["default/checkpoints"].sinceSeconds == 3 * 3600
- volumeClaims["default/forgotten"].unused && volumeClaims["default/forgotten"].sinceSeconds == 0
