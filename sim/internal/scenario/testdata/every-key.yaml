# Small valid scenarios, less apiVersion and kind, that between them use every key in every place.
name: top
description: The keys with one value.
clock: virtual
seed: 3
until: 1d
audit: report
expect: [pods.pending == 0]
scheduler: {profile: packed, config: scheduler.yaml}
import: {format: 1, folder: cluster}
---
scheduler: {config: {apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration}}
cluster:
  featureGates: {WorkloadWithJob: true}
  emulatedVersion: 1.36
  clientLimits: stock
  shortcuts: false
  callWebhooks: true
  signer: {socket: signer.sock}
  peer: {emulatedVersion: "1.35", proxy: true}
reads: {count: 1, arrival: {rate: 1/s}, paths: [/api]}
---
cluster: {signer: {delay: 5ms}}
tokens: {count: 1, arrival: {rate: 1/s}}
events: [{at: 1s, rotateKey: {oldKeys: drop}}]
---
fleet:
- {name: a, count: 1, cpu: 4, memory: 8Gi, pods: 9, labels: {tier: gold}, hourlyCost: 1.5, kubelet: kwok, taints: [{key: k, value: v, effect: NoSchedule}]}
- {name: b, file: nodes.csv, format: alibaba-2023}
---
images: {big: {size: 1Gi, missing: false, failures: 1, pinned: true, runsAsRoot: true}}
registry: {bytesPerSecond: 1Gi}
fleet:
- name: a
  count: 1
  imagePull: {bytesPerSecond: 1Gi, parallel: 2, disk: 1Ti, preloaded: [big]}
  userNamespaces: true
  idsPerPod: 65536
  selinux: {filesPerSecond: 10}
---
fleet:
- name: a
  count: 1
  gpu: {model: A30, count: 1, mode: mig, layout: [1g.6gb], taints: [{key: k, value: v, effect: None}]}
  driver: {prepare: 1s, prepareFailures: 1, unprepare: 1s, attach: 1s}
- {name: b, count: 1, gpu: {model: L4, count: 1, mode: shared, shares: 2}}
- {name: c, count: 1, gpu: {model: Homemade, count: 1, mode: fractional}}
---
until: 1d
fleet:
- {name: a, count: 1, gpu: {model: L4, count: 1, failures: {meanTimeBetween: 9d, repair: {exponential: 1h}, effect: NoSchedule}}}
- {name: b, count: 1, gpu: {model: L4, count: 1, failures: {meanTimeBetween: 9d, repair: {lognormal: {median: 1h, p99: 2h}}}}}
---
workloads:
- {name: a, namespace: ml, count: 2, start: 1s, arrival: {rate: 1/s}, duration: {exponential: 1m}, cpu: 1, memory: 1Gi, gang: 2, restart: true, priority: -1}
- {name: b, count: 1, after: a, arrival: {poisson: 1/s}, duration: {lognormal: {median: 1m, p99: 1h}}, template: {}}
---
workloads:
- {name: a, count: 1, duration: 1m, gpu: {count: 1, profile: 1g.10gb, model: [H100-80GB]}}
- {name: b, count: 1, gpu: {memory: 1Gi, model: L4}}
- {name: c, count: 1, gpu: {fraction: 0.5, tolerations: [{key: k, operator: Equal, value: v, effect: NoExecute, tolerationSeconds: 5}]}}
---
fleet: [{name: a, count: 1, gpu: {model: L4, count: 1}}]
workloads:
- {name: a, trace: {file: jobs.csv, format: csv, ignoreTimes: true, shuffle: true, inflateTo: 1.3, badRows: skip, dates: day-first, decimal: point}}
---
workloads:
- name: a
  trace:
    file: wide.csv
    columns: {name: a, submit: b, start: c, end: d, duration: e, cpu: f, memory: g, gpus: h, gpuMemory: i, profile: j, model: k}
    units: {submit: s, start: s, end: s, duration: s, cpu: cores, memory: Gi, gpuMemory: Gi}
---
manifests: [namespace.yaml, {apiVersion: v1, kind: Namespace, metadata: {name: ml}}, [{apiVersion: v1, kind: Namespace, metadata: {name: web}}]]
---
manifests: [{library: [team-label], copies: 1, namespace: ml}]
---
events: [{at: 1s, apply: [{library: team-label, copies: 1, namespace: ml}]}]
---
events: [{at: 2s, delete: {library: team-label, copies: 1, namespace: ml}}]
---
webhooks: [{name: w, library: sidecar, namespace: ml, delay: 1ms, timeout: 1s, failurePolicy: Ignore}]
events: [{at: 1s, failWebhook: {name: w, as: hang}}, {at: 2s, recoverWebhook: {name: w}}]
---
fleet: [{name: a, count: 1, gpu: {model: L4, count: 1}}]
events:
- {at: 1s, taintDevices: {node: a-0, gpu: 0, key: k, value: v, effect: NoExecute, as: rule}}
- {at: 2s, untaintDevices: {node: a-0, gpu: 0, key: k, value: v, effect: NoExecute, as: rule}}
- {at: 3s, taintDevices: {pool: a, key: j, effect: NoExecute}}
- {at: 4s, untaintDevices: {pool: a, key: j}}
---
fleet: [{name: a, count: 4}]
events:
- {at: 1s, failNodes: {names: [a-0]}}
- {at: 2s, failNodes: {pool: a, count: 1}}
- {at: 3s, recoverNodes: {names: a-0}}
- {at: 4s, recoverNodes: {pool: a, count: 1}}
- {at: 5s, drainNodes: {names: [a-0]}}
- {at: 6s, drainNodes: {pool: a, count: 1}}
- {at: 7s, scaleFleet: {pool: a, count: 5}}
---
workloads: [{name: a, count: 1, template: {spec: {containers: [{name: c, image: app}]}}}]
events:
- {after: a, resize: {workload: a, cpu: 1, memory: 1Gi, limits: {cpu: 2, memory: 2Gi}, container: c, level: container}}
- {at: 1s, expect: pods.pending == 0}
---
fleet: [{name: a, count: 1}]
plan: {vary: {a: {min: 1, max: 2}}, seeds: 2}
---
fleet: [{name: a, count: 1}]
plan: {seeds: [-1, 2], alternatives: [{name: other, set: [audit=report], vary: {a: {min: 1, max: 2}}}]}
