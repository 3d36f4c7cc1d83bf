# A run on CPUs, with the settings in base/config.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - base
