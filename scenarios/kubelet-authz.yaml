# nodes/proxy lets its holder run commands in any pod of the node. An agent that only lists pods can
# do with nodes/pods. To see that it can:
#
#   fleetsim up kubelet-authz --kubeconfig sim.kubeconfig
#   export KUBECONFIG=sim.kubeconfig
#   fleetsim endpoints l4-0                                  # prints URL and CA
#   TOKEN=$(kubectl create token pod-reader --namespace monitoring)
#   curl --cacert CA -H "Authorization: Bearer $TOKEN" URL/pods       # 200
#   curl --cacert CA -H "Authorization: Bearer $TOKEN" URL/configz    # 403
#   curl --cacert CA -H "Authorization: Bearer $TOKEN" URL/exec/a/b/c # 403, where legacy-agent is let through
#
# `fleetsim run` opens no endpoint, and checks only that the accounts, roles and pods are accepted.
apiVersion: fleetsim/v1
kind: Scenario
name: kubelet-authz
description: Can a monitoring agent do with nodes/pods, in place of nodes/proxy?

fleet:
- {name: l4, count: 2, gpu: {model: L4, count: 1}}

manifests:
- {apiVersion: v1, kind: Namespace, metadata: {name: monitoring}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: pod-reader, namespace: monitoring}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata: {name: pod-reader}
  rules: [{apiGroups: [""], resources: [nodes/pods], verbs: [get]}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: pod-reader}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pod-reader}
  subjects: [{kind: ServiceAccount, name: pod-reader, namespace: monitoring}]
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: legacy-agent, namespace: monitoring}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata: {name: legacy-agent}
  rules: [{apiGroups: [""], resources: [nodes/proxy], verbs: [get]}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: legacy-agent}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: legacy-agent}
  subjects: [{kind: ServiceAccount, name: legacy-agent, namespace: monitoring}]

workloads:
- {name: chat, count: 2, gpu: {count: 1}}
- name: agent
  namespace: monitoring
  count: 1
  template: {spec: {serviceAccountName: pod-reader}}

expect:
- workloads.chat.pods.running == 2
- workloads.agent.pods.running == 1
