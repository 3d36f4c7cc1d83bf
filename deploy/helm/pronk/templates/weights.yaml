apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "pronk.workloadMetadata" (list . "weights") | nindent 2 }}
spec:
  {{- include "pronk.replicas" (list . "weights") | nindent 2 }}
  selector:
    matchLabels:
      {{- include "pronk.selector" (list . "weights") | nindent 6 }}
  template:
    {{- include "pronk.pod" (dict "root" . "component" "weights" "env" dict) | nindent 4 }}
