{{- if .Values.sweeper.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "pronk.metadata" (list . "sweeper") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "pronk.metadata" (list . "sweeper") | nindent 2 }}
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: {{ include "pronk.deployments" . }}
    verbs: [get, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "pronk.metadata" (list . "sweeper") | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ .Release.Name }}-sweeper
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name }}-sweeper
{{- end }}
