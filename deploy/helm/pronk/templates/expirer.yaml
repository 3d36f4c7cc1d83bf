{{- $hours := float64 (.Values.expireAfterHours | default 0) }}
{{- if and $hours .Values.sweeper.enabled }}
{{- $deployments := list }}
{{- range $component, $_ := include "pronk.counts" . | fromJson }}
{{- $deployments = append $deployments (printf "%s-%s" $.Release.Name $component) }}
{{- end }}
{{- $services := list }}
{{- range $component := list "actors" "learner" "packages" "weights" }}
{{- $services = append $services (printf "%s-%s" $.Release.Name $component) }}
{{- end }}
{{- $own := printf "%s-expiry" .Release.Name | trunc 52 }}
{{- $job := include "pronk.learnerJob" . }}
{{- $arguments := list .Release.Name $job }}
{{- range $deployments }}{{ $arguments = append $arguments (print "deployments/" .) }}{{ end }}
{{- range $services }}{{ $arguments = append $arguments (print "services/" .) }}{{ end }}
{{- $arguments = append $arguments (print "cronjobs/" $own) }}
{{- include "pronk.access" (list . "expirer" (list
  (dict "apiGroups" (list "batch") "resources" (list "jobs") "resourceNames" (list $job) "verbs" (list "get"))
  (dict "apiGroups" (list "") "resources" (list "configmaps") "resourceNames" (list (printf "%s-record" .Release.Name)) "verbs" (list "get"))
  (dict "apiGroups" (list "apps") "resources" (list "deployments") "resourceNames" $deployments "verbs" (list "delete"))
  (dict "apiGroups" (list "") "resources" (list "services") "resourceNames" $services "verbs" (list "delete"))
  (dict "apiGroups" (list "batch") "resources" (list "cronjobs") "resourceNames" (list $own) "verbs" (list "delete")))) }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  # A CronJob's name has 52 characters at most.
  name: {{ $own }}
  labels:
    {{- include "pronk.labels" (list . "expirer") | nindent 4 }}
spec:
  # The minute depends on the name, so that a namespace's runs don't all start a pod at once.
  {{- $minute := mod (adler32sum .Release.Name) 60 }}
  schedule: {{ lt $hours 1.0 | ternary "* * * * *" (printf "%d %s * * *" $minute (lt $hours 24.0 | ternary "*" "3")) | quote }}
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 0
  failedJobsHistoryLimit: 0
  jobTemplate:
    spec:
      activeDeadlineSeconds: 600
      template:
        metadata:
          labels:
            {{- include "pronk.podLabels" (list . "expirer") | nindent 12 }}
        spec:
          {{- include "pronk.helperPod" (list . "expirer" "expirer" $arguments) | nindent 10 }}
{{- end }}
