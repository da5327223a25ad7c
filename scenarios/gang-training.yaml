# A distributed job is no use until all its workers run. `gang` starts a group of pods together
# or not at all, through Kubernetes' own Workload and PodGroup API.
apiVersion: fleetsim/v1
kind: Scenario
name: gang-training
description: A training job waits until it can start whole, and small jobs use the cards meanwhile.
clock: virtual

fleet:
- {name: h100, count: 4, gpu: {model: H100-80GB, count: 8}}

workloads:
# Three workers take three of the four nodes for 4 hours.
- name: pretrain
  count: 3
  gang: 3
  duration: 4h
  gpu: {count: 8}
# This job needs two nodes. Without `gang`, one worker would take the last node and idle there.
- name: finetune
  start: 1h
  count: 2
  gang: 2
  duration: 2h
  gpu: {count: 8}
# So the node is free for these.
- name: evaluate
  start: 2h
  count: 8
  duration: 1h
  gpu: {count: 1}

events:
- {at: 90m, expect: [workloads.finetune.pods.pending == 2 && gpu.allocatedPercent == 75]}

expect:
- pods.succeeded == 13 && simulatedSeconds == 6 * 3600
- workloads.finetune.wait.maxSeconds == 3 * 3600
- workloads.evaluate.wait.maxSeconds == 0
# 24 cards for 4 hours, 16 for 2 and 8 for 1.
- gpu.allocatedHours == 136
