{{/* The small Jobs that call the Kubernetes API. */}}

{{/* A service account with a Role. It takes the root, a component and the Role's rules. */}}
{{- define "pronk.access" }}
{{- $metadata := include "pronk.metadata" (slice . 0 2) }}
{{- $name := printf "%s-%s" (index . 0).Release.Name (index . 1) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- $metadata | nindent 2 }}
rules:
  {{- index . 2 | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
{{- end }}

{{/* `helm upgrade --reuse-values` of an earlier release has no such value. */}}
{{- define "pronk.helperResources" -}}
{{ (.Values.helpers).resources | default (dict "requests" (dict "cpu" "10m" "memory" "48Mi")) | toYaml }}
{{- end }}

{{/* A pod's spec. It takes the root, a component, a module of pronk.launch.pod and its arguments. */}}
{{- define "pronk.helperPod" -}}
{{- $root := index . 0 -}}
restartPolicy: Never
serviceAccountName: {{ $root.Release.Name }}-{{ index . 1 }}
{{ include "pronk.placement" (list $root "weights" nil) }}
containers:
  - name: {{ index . 1 }}
    {{- include "pronk.image" (list $root "weights") | nindent 4 }}
    command: [python, -m, pronk.launch.pod.{{ index . 2 }}]
    args:
      {{- index . 3 | toYaml | nindent 6 }}
    resources:
      {{- include "pronk.helperResources" $root | nindent 6 }}
    securityContext:
      {{- toYaml $root.Values.securityContext | nindent 6 }}
{{- end }}
