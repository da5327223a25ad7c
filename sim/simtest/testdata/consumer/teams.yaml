apiVersion: fleetsim/v1
kind: Scenario
name: teams
scheduler: {config: scheduler.yaml}
fleet:
- {name: red, count: 1, labels: {team: red}, gpu: {model: H100-80GB, count: 8}}
- {name: blue, count: 2, labels: {team: blue}, gpu: {model: H100-80GB, count: 8}}
workloads:
- {name: red, count: 10, gpu: {count: 1}, template: {metadata: {labels: {team: red}}}}
- {name: blue, count: 12, gpu: {count: 1}, template: {metadata: {labels: {team: blue}}}}
expect:
- pending.size() == 1 && pending[0].count == 2
