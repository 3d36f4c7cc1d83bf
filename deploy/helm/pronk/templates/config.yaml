apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "pronk.metadata" (list . "config") | nindent 2 }}
data:
  config.yaml: |
    {{- include "pronk.config" . | nindent 4 }}
