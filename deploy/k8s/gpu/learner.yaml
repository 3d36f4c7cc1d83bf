# Generated from the chart by `make manifests`. Change it in a kustomization, not here.
- op: add
  path: /spec/template/spec/tolerations/2
  value:
    effect: NoSchedule
    key: nvidia.com/gpu
    operator: Exists
- op: add
  path: /spec/template/spec/initContainers/0/args/2
  value: --has-gpu
- op: replace
  path: /spec/template/spec/containers/0/image
  value: pronk-learner:0.2.0-cuda
- op: add
  path: /spec/template/spec/containers/0/env/3
  value:
    name: PRONK_SET
    value: learner.device=cuda
- op: add
  path: /spec/template/spec/containers/0/resources/limits
  value:
    nvidia.com/gpu: 1
