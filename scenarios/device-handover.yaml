# A card is not free when its pod is told to go. The pod writes a checkpoint and the driver cleans up.
# Then the card is attached for the next pod, which is bound only after that, and prepared.
apiVersion: fleetsim/v1
kind: Scenario
name: device-handover
description: How long a card takes to pass from one pod to the next, and what a kubelet does with a pod bound by hand.
clock: virtual

fleet:
- name: h100
  count: 1
  cpu: 32
  gpu: {model: H100-80GB, count: 1}
  driver: {attach: 10s, prepare: 8s, unprepare: 4s}

workloads:
- name: train
  count: 1
  cpu: 24
  gpu: {count: 1}
  template:
    metadata: {annotations: {fleetsim.io/shutdown: 2m}}
    spec: {terminationGracePeriodSeconds: 90}
# The scheduler never sees this one, so the kubelet has to turn it away.
- {name: by-hand, start: 30m, count: 1, cpu: 16, template: {spec: {nodeName: h100-0}}}
- {name: serve, start: 1h, count: 1, gpu: {count: 1}}

events:
- {at: 1h, delete: [{apiVersion: v1, kind: Pod, metadata: {name: train-0}}]}

expect:
- workloads["by-hand"].pods.failed == 1 && kubelet.rejected == 1
# The grace period cuts the two minutes of shutdown short.
- workloads.serve.wait.maxSeconds == 90 + 4 + 10
- workloads.serve.startup.maxSeconds == 8
