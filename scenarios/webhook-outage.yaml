# Three namespaces get the same hardening under the same load: from a webhook that fails closed, from one that
# fails open, and from a policy. Both webhooks stop answering for four seconds.
#
# A webhook that hangs costs each create its timeout. With `as: down` the calls fail at once.
apiVersion: fleetsim/v1
kind: Scenario
name: webhook-outage
description: What a webhook's outage does under failurePolicy Fail and Ignore, beside a policy.

fleet:
- {name: cpu, count: 10}

manifests:
- {library: security-defaults, namespace: policy}

webhooks:
- {name: fail, library: security-defaults, namespace: fail, failurePolicy: Fail, timeout: 1s}
- {name: ignore, library: security-defaults, namespace: ignore, failurePolicy: Ignore, timeout: 1s}

workloads:
- {name: fail, namespace: fail, count: 100, arrival: {rate: 10/s}}
- {name: ignore, namespace: ignore, count: 100, arrival: {rate: 10/s}}
- {name: policy, namespace: policy, count: 100, arrival: {rate: 10/s}}

events:
- {at: 2950ms, failWebhook: {name: fail, as: hang}}
- {at: 2950ms, failWebhook: {name: ignore, as: hang}}
- {at: 6950ms, recoverWebhook: {name: fail}}
- {at: 6950ms, recoverWebhook: {name: ignore}}

expect:
# Fail turns pods away.
- workloads.fail.pods.rejected > 0 && workloads.fail.pods.rejected == admission.webhooks.fail.failed
# Ignore lets them in unhardened.
- workloads.ignore.pods.rejected == 0 && admission.webhooks.ignore.ignored > 0
- admission.webhooks.ignore.mutated == workloads.ignore.pods.running - admission.webhooks.ignore.ignored
# The policy has nothing that could be down.
- admission.policies["security-defaults.policy"].mutated == workloads.policy.pods.submitted
