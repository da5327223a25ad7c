# A steady stream of ten-minute jobs, which keeps the fleet about three quarters full however many there are.
apiVersion: fleetsim/v1
kind: Scenario
name: growth
clock: virtual
fleet:
- {name: gpu, count: 100, gpu: {model: H100-80GB, count: 8}}
workloads:
- {name: load, count: 10000, arrival: {rate: 1/s}, duration: 10m, gpu: {count: 1}}
expect:
- pods.succeeded == pods.submitted
