# On an SELinux node the runtime labels every file of a volume before the container starts. A mount option
# does it at once, but only for a ReadWriteOncePod volume and a pod that states its label.
apiVersion: fleetsim/v1
kind: Scenario
name: volume-startup
description: What SELinux relabelling adds to the start of a pod with a large data set, and what a gitRepo volume does.
clock: virtual

fleet:
- {name: cpu, count: 1, selinux: {filesPerSecond: 10000}}

manifests:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: shared, annotations: {fleetsim.io/files: 3M}}
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Ti}}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: exclusive, annotations: {fleetsim.io/files: 3M}}
  spec: {accessModes: [ReadWriteOncePod], resources: {requests: {storage: 1Ti}}}

x-pod: &pod
  securityContext: {seLinuxOptions: {level: "s0:c1,c2"}}
  containers:
  - {name: main, image: "registry.example.com/train:1", volumeMounts: [{name: data, mountPath: /data}]}

workloads:
- name: relabelled
  count: 1
  template:
    spec:
      <<: *pod
      volumes: [{name: data, persistentVolumeClaim: {claimName: shared}}]
- name: mounted
  count: 1
  template:
    spec:
      <<: *pod
      volumes: [{name: data, persistentVolumeClaim: {claimName: exclusive}}]
# The API server still accepts this volume, and no kubelet will mount it.
- name: cloned
  count: 1
  template:
    spec:
      <<: *pod
      volumes: [{name: data, gitRepo: {repository: "https://example.com/data.git"}}]

expect:
- workloads.relabelled.startup.maxSeconds == 300 && workloads.mounted.startup.maxSeconds == 0
- selinux.relabelled == 1 && selinux.mounted == 1
- pending[0].workload == "cloned" && pending[0].cause == "startup"
