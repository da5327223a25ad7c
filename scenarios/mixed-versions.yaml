# Half-way through an upgrade: two API servers, in two processes, on one etcd. Reads go to each in turn, as from
# a load balancer. Both serve namespaces, and only 1.36 serves v1 of the mutating policies.
#
# mixed-versions and mixed-versions-no-proxy differ only in `proxy`.
apiVersion: fleetsim/v1
kind: Scenario
name: mixed-versions
description: Whether clients get 404s while API servers at 1.35 and 1.36 share one etcd, with the mixed version proxy.

cluster:
  peer: {emulatedVersion: "1.35", proxy: true}

reads:
  count: 200
  arrival: {rate: 40/s}
  paths:
  - /api/v1/namespaces/default
  - /apis/admissionregistration.k8s.io/v1/mutatingadmissionpolicies

expect:
- reads.notFound == 0 && reads.failed == 0
