apiVersion: fleetsim/v1
kind: Scenario
name: outside-scheduler
fleet:
- {name: a100, count: 2, gpu: {model: A100-40GB, count: 1, mode: mig}}
manifests:
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaimTemplate
  metadata: {name: slice}
  spec:
    spec:
      devices:
        requests:
        - name: gpu
          exactly:
            deviceClassName: mig.nvidia.com
            selectors: [{cel: {expression: 'device.attributes["gpu.nvidia.com"].profile == "1g.5gb"'}}]
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: slices}
  spec:
    replicas: 0
    selector: {matchLabels: {app: slices}}
    template:
      metadata: {labels: {app: slices}}
      spec:
        schedulerName: fleetsim
        resourceClaims: [{name: gpu, resourceClaimTemplateName: slice}]
        containers:
        - {name: main, image: slices, resources: {requests: {cpu: 1}, claims: [{name: gpu}]}}
