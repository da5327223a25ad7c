# 200 pods take every card and leave one by one, while 5,000 wait.
apiVersion: fleetsim/v1
kind: Scenario
name: backlog
clock: virtual
until: 1h
fleet:
- {name: gpu, count: 25, gpu: {model: H100-80GB, count: 8}}
workloads:
- {name: leaving, count: 200, arrival: {rate: 1/s}, duration: 30m, gpu: {count: 1}}
- {name: waiting, count: 5200, start: 10m, gpu: {count: 1}}
