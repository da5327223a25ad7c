# The same model server, which needs 16Gi, is offered 4 A100-80GB cards in three ways.
# Each pool is labelled with its name, which keeps each workload to its own.
apiVersion: fleetsim/v1
kind: Scenario
name: gpu-sharing
description: How many 16Gi model servers fit on four cards that are whole, cut by MIG, or shared.

# The virtual clock answers questions of capacity. It measures no speeds, and repeats exactly.
clock: virtual

fleet:
- {name: whole, count: 1, gpu: {model: A100-80GB, count: 4}}
- {name: mig, count: 1, gpu: {model: A100-80GB, count: 4, mode: mig}}
- {name: shared, count: 1, gpu: {model: A100-80GB, count: 4, mode: shared}}

workloads:
- name: whole
  count: 24
  gpu: {memory: 16Gi}
  template: {spec: {nodeSelector: {fleetsim.io/pool: whole}}}
- name: mig
  count: 24
  gpu: {memory: 16Gi}
  template: {spec: {nodeSelector: {fleetsim.io/pool: mig}}}
- name: shared
  count: 24
  gpu: {memory: 16Gi}
  template: {spec: {nodeSelector: {fleetsim.io/pool: shared}}}

expect:
# A card each, however little of it the pod uses.
- workloads.whole.pods.running == 4
# The smallest profile with 16Gi is 1g.20gb, and a card holds four. Hardware keeps them apart.
- workloads.mig.pods.running == 16
# 80Gi holds five shares of 16Gi. Only the scheduler's arithmetic keeps them apart.
- workloads.shared.pods.running == 20
