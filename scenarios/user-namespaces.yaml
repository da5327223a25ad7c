# Root in a user namespace is not root on the node, so the restricted Pod Security level lets such a pod
# run as user 0. The scheduler does not know which runtimes support that, and binds the pod anywhere.
apiVersion: fleetsim/v1
kind: Scenario
name: user-namespaces
description: Which root pods the restricted level admits, and what an old runtime does with them.
clock: virtual

fleet:
- {name: new, count: 2}
- {name: old, count: 1, userNamespaces: false}

manifests:
- apiVersion: v1
  kind: Namespace
  metadata: {name: restricted, labels: {pod-security.kubernetes.io/enforce: restricted}}

x-containers: &containers
- name: main
  image: registry.example.com/app:1
  securityContext:
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}

workloads:
- name: root
  namespace: restricted
  count: 4
  template:
    spec: {securityContext: {runAsUser: 0}, containers: *containers}
- name: isolated-root
  namespace: restricted
  count: 6
  template:
    spec: {hostUsers: false, securityContext: {runAsUser: 0}, nodeSelector: {fleetsim.io/pool: new}, containers: *containers}
- name: non-root
  namespace: restricted
  count: 2
  template:
    spec: {securityContext: {runAsNonRoot: true, runAsUser: 1000}, containers: *containers}
- name: on-old-runtime
  namespace: restricted
  count: 1
  template:
    spec: {hostUsers: false, nodeSelector: {fleetsim.io/pool: old}, containers: *containers}

expect:
- workloads.root.pods.rejected == 4
- workloads["isolated-root"].pods.running == 6
- userNamespaces.isolatedPercent == 75
- pending[0].workload == "on-old-runtime" && pending[0].cause == "startup"
