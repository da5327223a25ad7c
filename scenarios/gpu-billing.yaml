# Three teams hold cards in four ways. `fleetsim run gpu-billing` bills ten hours of it by namespace.
# To try a billing or monitoring agent on the same pods:
#
#   fleetsim up gpu-billing --kubeconfig sim.kubeconfig
#   fleetsim endpoints --all --kubeconfig sim.kubeconfig    # a PodResources socket for each node
apiVersion: fleetsim/v1
kind: Scenario
name: gpu-billing
description: Who holds which card, what does each namespace owe, and what do the idle cards cost?

# `up` keeps to the real clock and runs until it is stopped, so the expectations hold for any length of time.
clock: virtual
until: 10h

fleet:
- {name: whole, count: 1, hourlyCost: 16, gpu: {model: H100-80GB, count: 4}}
- {name: mig, count: 1, hourlyCost: 7, gpu: {model: A100-80GB, count: 1, mode: mig}}
- {name: shared, count: 1, hourlyCost: 2, gpu: {model: A100-80GB, count: 1, mode: shared}}
- {name: plugin, count: 1, hourlyCost: 4, gpu: {model: L4, count: 4, mode: plugin}}

workloads:
# A claim for two cards, at 4 an hour each.
- name: train
  namespace: research
  count: 1
  gpu: {count: 2}
  template: {spec: {nodeSelector: {fleetsim.io/pool: whole}}}
# A limit of nvidia.com/gpu, for which the scheduler makes a claim: 4 an hour.
- name: notebook
  namespace: research
  count: 1
  template:
    spec:
      nodeSelector: {fleetsim.io/pool: whole}
      containers: [{name: main, image: notebook, resources: {limits: {nvidia.com/gpu: 1}}}]
# Two sevenths of a card: 2 an hour.
- {name: embed, namespace: serving, count: 2, gpu: {profile: 1g.10gb}}
# Two quarters of a card, each with a share ID: 1 an hour.
- name: chat
  namespace: serving
  count: 2
  gpu: {memory: 20Gi}
  template: {spec: {nodeSelector: {fleetsim.io/pool: shared}}}
# Two cards from a device plugin: 2 an hour.
- name: encode
  namespace: media
  count: 2
  gpu: {count: 1}
  template: {spec: {nodeSelector: {fleetsim.io/pool: plugin}}}

expect:
- pods.running >= 8
- namespaces.research.cost > namespaces.serving.cost
# An L4 costs 1 an hour here.
- namespaces.media.cost == namespaces.media.gpuHours
# Of 29 an hour, 12 go on cards that nobody holds.
- cost.idle > 0.41 * cost.total
