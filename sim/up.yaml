apiVersion: fleetsim/v1
kind: Scenario
name: up
description: A small GPU fleet with no workloads of its own.
fleet:
- {name: h100, count: 2, gpu: {model: H100-80GB, count: 8}}
- {name: a100, count: 1, gpu: {model: A100-40GB, count: 4, mode: mig}}
