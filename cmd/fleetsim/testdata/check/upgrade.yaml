# A line that ends in a comment of "SEVERITY RULE" must get that finding. No other error or warning may appear.
apiVersion: v1 # warning server-warning
kind: Endpoints
metadata: {name: fine}
---
apiVersion: v1
kind: Pod
metadata: {name: resolver}
spec:
  containers: [{name: main, image: app}]
  hostAliases:
  - ip: 172.016.0.9 # error ip-address
    hostnames: [db]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: lab}
spec:
  podSelector: {}
  egress:
  - to:
    - ipBlock: {cidr: 198.51.100.77/25} # error ip-address
---
apiVersion: v1
kind: Service
metadata: {name: edge}
spec:
  ports: [{port: 443}]
  externalIPs: [203.0.113.4] # warning external-ips
---
apiVersion: v1
kind: Service
metadata: {name: elsewhere}
spec: {ports: [{port: 53}], clusterIP: 172.20.0.10} # info assumed
---
apiVersion: v1
kind: Service
metadata: {name: six}
spec: {ports: [{port: 53}], ipFamilyPolicy: RequireDualStack, ipFamilies: [IPv6, IPv4]} # info assumed
---
apiVersion: batch/v1beta1 # error removed-api
kind: CronJob
metadata: {name: old}
---
apiVersion: autoscaling/v2beta2 # error removed-api
kind: HorizontalPodAutoscaler
metadata: {name: old}
---
apiVersion: policy/v1beta1 # error removed-api
kind: PodSecurityPolicy
metadata: {name: older}
---
apiVersion: resource.k8s.io/v1beta2 # error unserved-api
kind: DeviceClass
metadata: {name: beta}
---
apiVersion: apps/v1
kind: Deploymnet # error unserved-api
metadata: {name: typo}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "@daily"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: main, image: app}]
          volumes:
          - name: code
            gitRepo: {repository: "https://git.example.com/x"} # error git-repo
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: proxy, namespace: kube-system}
spec:
  selector: {matchLabels: {app: proxy}}
  template:
    metadata: {labels: {app: proxy}}
    spec: # info host-users
      hostNetwork: true
      priorityClassName: system-node-critical
      serviceAccountName: proxy # info assumed
      containers:
      - name: proxy
        image: kube-proxy
        args: [--proxy-mode, ipvs] # warning ipvs
      - name: ingress
        image: registry.k8s.io/ingress-nginx/controller:v1.12.0 # warning ingress-nginx
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kube-proxy}
data:
  config: |
    kind: KubeProxyConfiguration
    # mode: ipvs
    mode: nftables
    ipvs: {scheduler: rr}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: scraper}
rules:
- {apiGroups: [""], resources: [nodes/metrics], verbs: [get]}
- {apiGroups: [apps], resources: ["*"], verbs: [get]}
- {apiGroups: [""], resources: [nodes, nodes/proxy], verbs: [get]} # warning nodes-proxy
---
apiVersion: v1
kind: Pod
metadata: {name: member}
spec:
  schedulingGroup: {podGroupName: team} # warning dropped-field
  containers: [{name: main, image: app}]
---
apiVersion: v1
kind: Secret
metadata: {name: login, resourceVersion: "41"}
stringData: {password: hunter2}
---
apiVersion: v1
kind: Secret
metadata: {name: login} # warning duplicate
---
apiVersion: v1
kind: ConfigMap
metadata: {name: numbers}
data:
  port: 80 # error invalid
---
apiVersion: v1
kind: ConfigMap
metadata: {name: lost, namespace: Not_A/Name} # error invalid
---
just: values # error unreadable
