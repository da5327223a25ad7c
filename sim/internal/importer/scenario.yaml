# Written by `fleetsim import`, and yours to edit: importing into this folder again
# replaces cluster/ and keeps an edited scenario.
apiVersion: fleetsim/v1
kind: Scenario
name: imported
description: A cluster as it was dumped.
clock: virtual
import: {format: FORMAT, folder: cluster}

# Add demand:
# workloads:
# - {name: extra, count: 8, gpu: {count: 1}}

# Fail a node or a card, by the name that the node has in the cluster:
# events:
# - {at: 1m, failNodes: {names: [NODE]}}
# - {at: 1m, taintDevices: {node: NODE, gpu: 0, key: example.com/xid, effect: NoExecute}}

# Have `fleetsim plan` find how many more nodes it takes:
# fleet:
# - {name: added, count: 0, hourlyCost: 55, gpu: {model: H100-80GB, count: 8}}
# plan: {vary: {added: {min: 0, max: 50}}}
# expect: [pods.pending == 0]
