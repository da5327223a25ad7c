# The API server has its service account tokens signed over gRPC, by a signer that changes its key half-way.
#
#   --set cluster.signer=null --set events=null --set expect=null   the API server's own key, as a baseline
#   --set events.0.rotateKey.oldKeys=drop                           a rotation that breaks the earlier tokens
apiVersion: fleetsim/v1
kind: Scenario
name: token-signing
description: What an external signer adds to a token request, and whether tokens survive a key rotation.

cluster:
  signer: {delay: 5ms}

tokens: {count: 500, arrival: {rate: 50/s}}

events:
- {at: 5s, rotateKey: {oldKeys: keep}}

expect:
- tokens.failed == 0 && tokens.verified == tokens.count
- tokens.keys == 2 && tokens.verifiedAcrossRotation > 0
