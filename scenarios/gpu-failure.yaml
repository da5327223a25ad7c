# A driver reports a failed card by tainting its devices. NoExecute evicts the pods that use it,
# and keeps others off it until the taint is lifted.
apiVersion: fleetsim/v1
kind: Scenario
name: gpu-failure
description: What a failed card costs a full fleet, and what tolerating it for a while changes.
clock: virtual
until: 6h

fleet:
- {name: serving, count: 2, gpu: {model: H100-80GB, count: 8}}
- {name: training, count: 1, gpu: {model: H200, count: 8}}

workloads:
# `restart` replaces an evicted pod, as a Deployment would.
- name: serve
  count: 16
  restart: true
  gpu: {count: 1, model: H100-80GB}
# This pod holds on for 10 minutes, time enough to save a checkpoint.
- name: train
  count: 1
  restart: true
  gpu:
    count: 8
    model: H200
    tolerations: [{key: example.com/xid, operator: Exists, effect: NoExecute, tolerationSeconds: 600}]

events:
# With no spare card, the replacement waits for the repair.
- {at: 1h, taintDevices: {node: serving-0, gpu: 3, key: example.com/xid, effect: NoExecute}}
- at: 1h1m
  expect:
  - pods.evicted == 1 && workloads.serve.pods.running == 15
  - pending.exists(p, p.workload == "serve" && p.cause == "deviceTaint")
- {at: 1h30m, untaintDevices: {node: serving-0, key: example.com/xid}}

# This fault clears within the toleration, so training never stops.
- {at: 3h, taintDevices: {node: training-0, gpu: 0, key: example.com/xid, effect: NoExecute}}
- {at: 3h6m, untaintDevices: {node: training-0, key: example.com/xid}}

expect:
- pods.running == 17 && workloads.train.pods.evicted == 0
- faults[0].podsEvicted == 1 && faults[0].recoverySeconds == 30 * 60
# One card for 30 minutes, and one for 6.
- gpu.lostHours == 0.6
