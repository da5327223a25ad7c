# A model that needs 8 GiB leaves most of an 80 GB card idle. This plan sizes one demand three
# times: on whole cards, on MIG instances, and on cards whose memory is shared out.
#
#   fleetsim plan slicing-savings --out plan
#
# The pods ask for memory, which each mode meets in its own way. A slice has less compute than a
# card, and shared memory isolates none: check on real hardware that your models are fast enough.
apiVersion: fleetsim/v1
kind: Scenario
name: slicing-savings
description: What MIG and shared memory save over whole cards when the models are small.
clock: virtual
until: 3h

fleet:
# `fleetsim run` uses this count, and `fleetsim plan` chooses its own.
- name: h100
  count: 20
  hourlyCost: 12
  gpu: {model: H100-80GB, count: 4}

workloads:
# Replicas come and go for about two hours, and about 50 are up at the peak.
- name: embed
  count: 60
  arrival: {poisson: 30/h}
  duration: {lognormal: {median: 1h, p99: 3h}}
  gpu: {memory: 8Gi}
- name: rerank
  count: 30
  arrival: {poisson: 15/h}
  duration: {lognormal: {median: 1h, p99: 3h}}
  gpu: {memory: 18Gi}
- name: chat
  count: 12
  arrival: {poisson: 6/h}
  duration: {lognormal: {median: 1h, p99: 3h}}
  gpu: {memory: 36Gi}

expect:
- wait.p99Seconds < 300

plan:
  vary: {h100: {min: 1, max: 40}}
  alternatives:
  - name: whole cards
  - name: MIG
    set: [fleet.h100.gpu.mode=mig]
  - name: shared memory
    set: [fleet.h100.gpu.mode=shared]
