{{- if gt (int .Values.learner.pods) 1 }}
# The learner's other pods. They get everything from the first, and need no volume.
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "pronk.workloadMetadata" (list . "followers") | nindent 2 }}
spec:
  {{- include "pronk.replicas" (list . "followers") | nindent 2 }}
  # A spare pod would have no rank, and perhaps no GPU.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "pronk.selector" (list . "followers") | nindent 6 }}
  template:
    {{- $env := dict "PRONK_JOIN" (printf "%s-learner:50051" .Release.Name) }}
    {{- include "pronk.learnerPod" (dict "root" . "env" $env "follows" true) | nindent 4 }}
{{- end }}
