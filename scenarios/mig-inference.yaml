# In `mig` mode a node publishes every placement of every profile, and the placements of a card
# draw on shared counters, so the scheduler in effect decides how each card is cut.
#
# This is where upstream's scheduler is slowest. To see it, use few pods:
#   --set scheduler.profile=stock --set workloads.large.count=10 --set workloads.medium.count=10 --set workloads.small.count=10
apiVersion: fleetsim/v1
kind: Scenario
name: mig-inference
description: How fast 1,000 model servers of three sizes get MIG instances on 100 nodes.

fleet:
# 800 cards of 7 compute slices each.
- name: h100
  count: 100
  gpu: {model: H100-80GB, count: 8, mode: mig}

workloads:
- name: large
  count: 200
  gpu: {profile: 3g.40gb}
- name: medium
  count: 300
  gpu: {profile: 2g.20gb}
# Asking for memory gets the smallest profile that has it, here 1g.10gb.
- name: small
  count: 500
  gpu: {memory: 8Gi}

expect:
- pods.running == pods.submitted
# An instance counts by its compute slices: 200 x 3 + 300 x 2 + 500 x 1 of 800 x 7 is 30.4%.
- >-
  gpu.allocatedPercent == 100 * (3 * workloads.large.pods.running + 2 * workloads.medium.pods.running +
  workloads.small.pods.running) / (7 * fleet.gpus)
