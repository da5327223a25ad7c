# An idle fleet for twice the grace period of a node.
apiVersion: fleetsim/v1
kind: Scenario
name: idle
until: 100s
fleet:
- {name: gpu, count: 5000, gpu: {model: H100-80GB, count: 8}}
events:
# It never takes place, but it switches on the leases and the controller that judges them.
- {at: 1h, failNodes: {names: [gpu-0]}}
