{{- if and .Values.auth.createInCluster (not .Values.auth.existingSecret) }}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "secrets") "verbs" (list "create")) }}
{{- include "pronk.access" (list . "token" $rules) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-token-{{ list .Chart.Version .Values | toJson | sha256sum | trunc 8 }}
  labels:
    {{- include "pronk.labels" (list . "token") | nindent 4 }}
spec:
  {{- include "pronk.expiry" . | nindent 2 }}
  template:
    metadata:
      labels:
        {{- include "pronk.podLabels" (list . "token") | nindent 8 }}
    spec:
      {{- include "pronk.helperPod" (list . "token" "token_maker" (list (printf "%s-token" .Release.Name))) | nindent 6 }}
{{- end }}
