apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "pronk.metadata" (list . "config") | nindent 2 }}
data:
  config.yaml: {{ include "pronk.config" . | toJson }}
  # A new run's batch on a GPU depends on this. It is not in the learner's Job, which outlasts a change.
  actors: {{ .Values.actors.autoscaler.enabled | ternary .Values.actors.autoscaler.max .Values.actors.count | int | quote }}
