# The fewest MIG nodes that serve a mix of sizes with a short wait.
apiVersion: fleetsim/v1
kind: Scenario
name: nodes
clock: virtual
fleet:
# Two cards to a node make the answer fine enough to tell the profiles apart.
- {name: gpu, count: 1, gpu: {model: H100-80GB, count: 2, mode: mig}}
workloads:
- {name: small, count: 200, arrival: {poisson: 50/h}, duration: {exponential: 1h}, gpu: {profile: 1g.10gb}}
- {name: medium, count: 80, arrival: {poisson: 20/h}, duration: {exponential: 1h}, gpu: {profile: 2g.20gb}}
- {name: large, count: 40, arrival: {poisson: 10/h}, duration: {exponential: 1h}, gpu: {profile: 4g.40gb}}
- {name: card, count: 16, arrival: {poisson: 4/h}, duration: {exponential: 1h}, gpu: {profile: 7g.80gb}}
expect:
- wait.p99Seconds < 300
plan:
  vary: {gpu: {min: 1, max: 64}}
