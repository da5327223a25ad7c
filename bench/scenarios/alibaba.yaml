# The experiment of "Beware of Fragmentation" (Weng et al., USENIX ATC 2023) on Alibaba's cluster-trace-gpu-v2023.
# The benchmark points both files at the folder given by -traces.
apiVersion: fleetsim/v1
kind: Scenario
name: alibaba
clock: virtual
fleet:
- {name: gpu, file: openb_node_list_gpu_node.csv, format: alibaba-2023}
workloads:
- name: load
  trace: {file: openb_pod_list_default.csv, format: alibaba-2023, ignoreTimes: true, shuffle: true, inflateTo: 1.3}
