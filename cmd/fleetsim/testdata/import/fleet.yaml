apiVersion: fleetsim/v1
kind: Scenario
name: original
cluster:
  featureGates: {DRADeviceTaintRules: true}
fleet:
- {name: l4, count: 2, gpu: {model: L4, count: 3}}
- {name: a100, count: 1, gpu: {model: A100-80GB, count: 1, mode: mig}}
