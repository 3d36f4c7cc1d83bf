# A run on CPUs.
#
# A Job can't be changed, so after changing config.yaml delete the Jobs and apply this again.
# The run then goes on from its checkpoint.
#
#   kubectl delete jobs -l app.kubernetes.io/instance=pronk
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - resources.yaml
configMapGenerator:
  - name: pronk-config
    files:
      - config.yaml
