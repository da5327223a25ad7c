# A fleet and nothing else.
apiVersion: fleetsim/v1
kind: Scenario
name: launch
fleet:
- {name: gpu, count: 1000, gpu: {model: H100-80GB, count: 8}}
