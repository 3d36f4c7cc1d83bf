{{- range $component := list "learner" "actors" "weights" }}
{{- $account := (index $.Values $component).serviceAccount }}
{{- if not $account.name }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "pronk.metadata" (list $ $component) | nindent 2 }}
  {{- with $account.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}
{{- end }}
