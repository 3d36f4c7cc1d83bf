{{- if .Values.sweeper.enabled }}
{{- include "pronk.access" (list . "sweeper" (include "pronk.sweeperRules" . | fromYamlArray)) }}
{{- end }}

{{- define "pronk.sweeperRules" -}}
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list]
- apiGroups: [apps]
  resources: [deployments]
  resourceNames: {{ include "pronk.deployments" . }}
  verbs: [get, delete]
{{- if .Values.sweeper.replacesLostLearner }}
- apiGroups: [""]
  resources: [pods]
  verbs: [list{{ if .Values.sweeper.deletesLostPods }}, patch, delete{{ end }}]
- apiGroups: [batch]
  resources: [jobs]
  resourceNames: [{{ include "pronk.learnerJob" . }}]
  verbs: [patch]
{{- end }}
{{- end }}
