{{/* Helpers that take a list get the root context first, then the component's name. */}}

{{- define "pronk.selector" -}}
{{- $root := index . 0 -}}
app.kubernetes.io/name: pronk
app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
{{- with rest . }}
app.kubernetes.io/component: {{ first . }}
{{- end }}
{{- end }}

{{- define "pronk.podLabels" -}}
{{ include "pronk.selector" . }}
{{- with (index . 0).Values.commonLabels }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "pronk.labels" -}}
{{- $root := index . 0 -}}
{{ include "pronk.podLabels" . }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end }}

{{/* The name and labels of a component's resource. */}}
{{- define "pronk.metadata" -}}
name: {{ (index . 0).Release.Name }}-{{ index . 1 }}
labels:
  {{- include "pronk.labels" . | nindent 2 }}
{{- end }}

{{- define "pronk.image" -}}
{{- $root := index . 0 -}}
{{- $own := (index $root.Values (index . 1)).image -}}
{{- $cuda := and (eq (index . 1) "learner") (gt (int $root.Values.learner.gpus) 0) | ternary "-cuda" "" -}}
{{- $tag := $own.tag | default (print ($root.Values.image.tag | default $root.Chart.AppVersion) $cuda) -}}
{{- $registry := contains "/" $own.repository | ternary "" (trimSuffix "/" $root.Values.image.registry) -}}
image: {{ printf "%s:%s" (list $registry $own.repository | compact | join "/") $tag | quote }}
imagePullPolicy: {{ $root.Values.image.pullPolicy }}
{{- end }}

{{- define "pronk.claim" -}}
{{ .Values.storage.existingClaim | default (printf "%s-run" .Release.Name) }}
{{- end }}

{{/* The run directory, as the learner sees it. */}}
{{- define "pronk.runDir" -}}
{{- $storage := .Values.storage -}}
{{- if gt (len (compact (list $storage.url $storage.baseUrl $storage.existingClaim))) 1 -}}
{{- fail "set storage.url or storage.baseUrl, not both, and neither with storage.existingClaim" -}}
{{- end -}}
{{ $storage.url | default (printf "%s/%s" ($storage.baseUrl | default "/runs" | trimSuffix "/") .Release.Name) }}
{{- end }}

{{/* "true" if the run directory is on a volume, and otherwise nothing. */}}
{{- define "pronk.isOnVolume" -}}
{{ if not (or .Values.storage.url .Values.storage.baseUrl) }}true{{ end }}
{{- end }}

{{/* The text of config.yaml. */}}
{{- define "pronk.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- if and $config .Values.configText -}}
{{- fail "set config or configText, not both; `pronk submit` uses configText, and takes settings as KEY=VALUE" -}}
{{- end -}}
{{- if not (or .Values.what $config.preset (default dict $config.env).id) -}}
{{- $_ := set $config "preset" "cartpole" -}}
{{- end -}}
{{ .Values.configText | default (toYaml $config) }}
{{- end }}

{{/* The config's `learner` section, as JSON. */}}
{{- define "pronk.learnerConfig" -}}
{{ (include "pronk.config" . | fromYaml).learner | default dict | toJson }}
{{- end }}

{{/* A Job can't be changed, so its name ends in a hash of all that defines it. */}}
{{- define "pronk.learnerJob" -}}
{{ .Release.Name }}-learner-{{ print (include "pronk.config" .) (include "pronk.learnerSpec" .) | sha256sum | trunc 8 }}
{{- end }}
