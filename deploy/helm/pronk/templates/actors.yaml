apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "pronk.workloadMetadata" (list . "actors") | nindent 2 }}
spec:
  {{- include "pronk.replicas" (list . "actors") | nindent 2 }}
  {{- if (.Values.code).secrets }}
  # No actor with the earlier code may send a chunk to the new learner.
  strategy:
    rollingUpdate: {maxUnavailable: 100%, maxSurge: 100%}
  {{- end }}
  selector:
    matchLabels:
      {{- include "pronk.selector" (list . "actors") | nindent 6 }}
  template:
    {{- $env := dict "PRONK_LEARNER" (printf "%s-learner:50051" .Release.Name) "PRONK_STAY" "true" }}
    {{- include "pronk.pod" (dict "root" . "component" "actors" "env" $env) | nindent 4 }}
