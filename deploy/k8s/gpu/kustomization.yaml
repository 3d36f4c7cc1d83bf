# The base, with the learner on one NVIDIA GPU.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - path: learner.yaml
    target:
      kind: Job
      name: pronk-learner
