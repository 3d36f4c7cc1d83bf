{{- with .Values.server }}
{{- if .replicas }}
{{ include "pronk.policyService" (list $ "server") }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "pronk.metadata" (list $ "server") | nindent 2 }}
spec:
  replicas: {{ .replicas }}
  selector:
    matchLabels:
      {{- include "pronk.selector" (list $ "server") | nindent 6 }}
  template:
    {{- $command := list "pronk" "serve" (include "pronk.runDir" $) "--checkpoint" .checkpoint }}
    {{- if has .checkpoint (list "best" "newest") }}{{ $command = append $command "--follow" }}{{ end }}
    {{- if .deterministic }}{{ $command = append $command "--deterministic" }}{{ end }}
    {{- $pod := dict "root" $ "component" "server" "account" "learner" "command" $command "env" dict }}
    {{- /* It reads the run directory as the learner does. */}}
    {{- $base := omit $.Values.actors "spot" }}
    {{- range $key := list "env" "envFrom" "serviceAccount" }}{{ $_ := set $base $key (get $.Values.learner $key) }}{{ end }}
    {{- $_ := set $pod "base" $base }}
    {{- if include "pronk.isOnVolume" $ }}
    {{- $_ := set $pod "volumes" (list (dict "name" "runs" "persistentVolumeClaim" (dict "claimName" (include "pronk.claim" $)))) }}
    {{- $_ := set $pod "volumeMounts" (list (dict "name" "runs" "mountPath" "/runs" "readOnly" true)) }}
    {{- end }}
    {{- include "pronk.podLike" $pod | nindent 4 }}
{{- end }}
{{- end }}
