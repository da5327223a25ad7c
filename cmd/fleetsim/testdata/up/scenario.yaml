apiVersion: fleetsim/v1
kind: Scenario
name: served
# Neither of these holds for a cluster that is kept up.
clock: virtual
until: 1s
fleet:
- {name: h100, count: 2, gpu: {model: H100-80GB, count: 8}}
- {name: a100, count: 1, gpu: {model: A100-40GB, count: 2, mode: mig}}
manifests:
- {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: skipped}}
events:
- {at: 0s, taintDevices: {node: a100-0, gpu: 1, key: example.com/xid, effect: NoSchedule}}
workloads:
- {name: slices, count: 3, gpu: {profile: 3g.20gb}}
expect:
- workloads.slices.pods.running == 2
