apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "pronk.metadata" (list . "weights") | nindent 2 }}
spec:
  replicas: {{ .Values.weights.replicas }}
  selector:
    matchLabels:
      {{- include "pronk.selector" (list . "weights") | nindent 6 }}
  template:
    {{- include "pronk.pod" (dict "root" . "component" "weights" "env" dict) | nindent 4 }}
