{{- if .Values.sweeper.enabled }}
{{- include "pronk.access" (list . "sweeper" (include "pronk.sweeperRules" . | fromYamlArray)) }}
{{- end }}

{{- define "pronk.sweeperRules" -}}
{{- $names := list -}}
{{- range $component, $_ := include "pronk.counts" . | fromJson -}}
{{- $names = append $names (printf "%s-%s" $.Release.Name $component) -}}
{{- end -}}
{{- $replaces := .Values.sweeper.replacesLostLearner -}}
- apiGroups: [batch]
  resources: [jobs]
  resourceNames: [{{ include "pronk.learnerJob" . }}]
  verbs: [get{{ if $replaces }}, patch{{ end }}]
- apiGroups: [apps]
  resources: [deployments]
  resourceNames: {{ toJson $names }}
  verbs: [get]
- apiGroups: [apps]
  resources: [deployments/scale]
  resourceNames: {{ toJson $names }}
  verbs: [patch]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ .Release.Name }}-record]
  verbs: [get, patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list{{ if and $replaces .Values.sweeper.deletesLostPods }}, patch, delete{{ end }}]
{{- end }}
