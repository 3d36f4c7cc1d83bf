{{/* Runs whose environments are in clients, and the server of a saved policy. */}}

{{/* The number of the run's own clients. */}}
{{- define "pronk.ownClients" -}}
{{ ((include "pronk.config" . | fromYaml).actors).clients | default 0 | int }}
{{- end }}

{{/* "true" if the clients are the user's own, and otherwise nothing. */}}
{{- define "pronk.isRemote" -}}
{{- $id := ((include "pronk.config" . | fromYaml).env).id | default "" | toString -}}
{{ if or (eq $id "remote") (eq (trimPrefix "env.id=" .Values.what) "remote") }}true{{ end }}
{{- end }}

{{/* "true" if the actors listen for clients, and otherwise nothing. */}}
{{- define "pronk.hasClients" -}}
{{ if or (include "pronk.isRemote" .) (include "pronk.ownClients" . | int) }}true{{ end }}
{{- end }}

{{- define "pronk.tokenSecret" -}}
{{ .Values.auth.existingSecret | default (printf "%s-token" .Release.Name) }}
{{- end }}

{{- define "pronk.clientTokenVariable" -}}
- name: PRONK_CLIENT_TOKEN
  valueFrom:
    secretKeyRef: {name: {{ include "pronk.tokenSecret" . }}, key: client-token}
{{- end }}

{{/*
The pod of a client or a server. It takes what "pronk.pod" does, and `base`, the values that those
of the component replace key by key.
*/}}
{{- define "pronk.podLike" -}}
{{- $values := deepCopy .base -}}
{{- range $key, $value := index .root.Values .component }}{{ $_ := set $values $key $value }}{{ end -}}
{{- $root := dict "Release" .root.Release "Chart" .root.Chart "Capabilities" .root.Capabilities -}}
{{- $_ := set $root "Values" (set (deepCopy .root.Values) .component $values) -}}
{{- include "pronk.pod" (set (omit . "root") "root" $root) -}}
{{- end }}

{{/* It takes the root and a component. */}}
{{- define "pronk.policyService" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "pronk.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "pronk.selector" . | nindent 4 }}
  ports:
    - name: grpc
      port: 50060
      targetPort: grpc
{{- end }}
