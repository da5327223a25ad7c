# Two fleets of 250 nodes serve one 60 GiB model. The first mounts the weights as an image volume, and
# the second has them baked into the server's image, above the layer that changes with the server.
# After an hour the model gets a new version, and after two only the server does.
apiVersion: fleetsim/v1
kind: Scenario
name: model-rollout
description: What a new 60 GiB model, and then a new server, cost 500 nodes, with an image volume and without.
clock: virtual

registry: {bytesPerSecond: 100Gi}

images:
  registry.example.com/server:1: {size: 2Gi}
  registry.example.com/server:2: {size: 2Gi}
  registry.example.com/model:1: {size: 60Gi}
  registry.example.com/model:2: {size: 60Gi}
  registry.example.com/baked:server1-model1: {size: 62Gi}
  registry.example.com/baked:server1-model2: {size: 62Gi}
  registry.example.com/baked:server2-model2: {size: 62Gi}

fleet:
- name: volume
  count: 250
  gpu: {model: H100-80GB, count: 8, mode: plugin}
  imagePull: {bytesPerSecond: 1Gi, preloaded: [registry.example.com/server:1, registry.example.com/model:1]}
- name: baked
  count: 250
  gpu: {model: H100-80GB, count: 8, mode: plugin}
  imagePull: {bytesPerSecond: 1Gi, preloaded: [registry.example.com/baked:server1-model1]}

workloads:
- name: volume-new-model
  start: 1h
  count: 250
  duration: 50m
  gpu: {count: 8}
  template:
    spec:
      nodeSelector: {fleetsim.io/pool: volume}
      containers:
      - {name: server, image: "registry.example.com/server:1", volumeMounts: [{name: weights, mountPath: /models}]}
      volumes: &weights
      - {name: weights, image: {reference: "registry.example.com/model:2"}}
- name: baked-new-model
  start: 1h
  count: 250
  duration: 50m
  gpu: {count: 8}
  template:
    spec:
      nodeSelector: {fleetsim.io/pool: baked}
      containers: [{name: server, image: "registry.example.com/baked:server1-model2"}]
- name: volume-new-server
  start: 2h
  count: 250
  gpu: {count: 8}
  template:
    spec:
      nodeSelector: {fleetsim.io/pool: volume}
      containers:
      - {name: server, image: "registry.example.com/server:2", volumeMounts: [{name: weights, mountPath: /models}]}
      volumes: *weights
- name: baked-new-server
  start: 2h
  count: 250
  gpu: {count: 8}
  template:
    spec:
      nodeSelector: {fleetsim.io/pool: baked}
      containers: [{name: server, image: "registry.example.com/baked:server2-model2"}]

expect:
# A new model costs both the same: the registry gives each of 500 nodes 0.2 GiB a second.
- workloads["volume-new-model"].startup.maxSeconds == 300
- workloads["baked-new-model"].startup.maxSeconds == 305
# A new server costs the volume 2 GiB a node, and the baked image all 62 again.
- workloads["volume-new-server"].startup.maxSeconds == 10
- workloads["baked-new-server"].startup.maxSeconds == 160
- workloads["baked-new-server"].images.bytesPulled == 31 * workloads["volume-new-server"].images.bytesPulled
- workloads["baked-new-server"].images.idleGpuHours > 15 * workloads["volume-new-server"].images.idleGpuHours
