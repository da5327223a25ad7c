# A trainer grows without a restart. The kubelet holds the resize back until there is room, the
# scheduler counts the larger size from the moment it is asked for, and the API server refuses
# what no wait could make fit.
apiVersion: fleetsim/v1
kind: Scenario
name: in-place-resize
description: When a running pod gets the CPUs it asks for, and who waits meanwhile.
clock: virtual

fleet:
- {name: cpu, count: 1, cpu: 16}

workloads:
- {name: trainer, count: 1, cpu: 4}
- {name: batch, count: 1, cpu: 6, duration: 1h}
# This one has its resources at pod level, for its containers to share.
- name: pipeline
  count: 1
  template:
    spec:
      resources: {requests: {cpu: 2, memory: 2Gi}, limits: {cpu: 2, memory: 2Gi}}
      containers:
      - {name: read, image: "registry.example.com/read:1"}
      - {name: write, image: "registry.example.com/write:1"}
# Four CPUs are idle when this arrives, but the trainer has asked for them.
- {name: late, start: 20m, count: 1, cpu: 4}

events:
- {at: 10m, resize: {workload: trainer, cpu: 12}}
- {at: 30m, expect: [resizes.deferred == 1 && resizes.applied == 0 && pods.pending == 1]}
# The batch job has ended, and its CPUs went to the trainer.
- {at: 1h, expect: [resizes.applied == 1 && pods.pending == 1]}
- {at: 90m, resize: {workload: pipeline, cpu: 4}}
- {at: 2h, resize: {workload: trainer, cpu: 32}}
- {at: 3h, resize: {workload: trainer, cpu: 8}}

expect:
- resizes.applied == 3 && resizes.refused == 1
# Shrinking the trainer lets the late pod in.
- workloads.late.wait.maxSeconds == 3 * 3600 - 20 * 60
