# A node that goes silent keeps its pods for longer than most people expect: 50 seconds until it
# is marked unreachable, then the 300 seconds for which every pod tolerates that by default.
apiVersion: fleetsim/v1
kind: Scenario
name: node-outage
description: How long the pods of a dead node are gone, with room to spare and without.
clock: virtual
until: 4h

fleet:
- {name: l40s, count: 4, hourlyCost: 8, gpu: {model: L40S, count: 4}}

workloads:
# The scheduler spreads 12 pods over 4 nodes, 3 on each, which leaves a node's worth of cards spare.
- name: serve
  count: 12
  cpu: 16
  restart: true
  gpu: {count: 1}

events:
- {at: 1h, failNodes: {names: [l40s-0]}}
# Five minutes on, Kubernetes still counts the dead node's pods as running.
- {at: 1h5m, expect: [pods.evicted == 0]}
- {at: 1h7m, expect: [pods.evicted == 3 && pods.running == 12]}

# The second failure finds the fleet full, so its 4 pods wait until a node returns.
- {at: 2h, failNodes: {names: [l40s-1]}}
- {at: 2h7m, expect: [pods.running == 8 && pods.pending == 4]}
- {at: 3h, recoverNodes: {names: [l40s-0, l40s-1]}}

expect:
- pods.running == 12 && pods.evicted == 7
- faults[0].recoverySeconds == 50 + 300
- faults[1].recoverySeconds == 3600
# 4 cards for two hours, and 4 for one.
- gpu.lostHours == 12
