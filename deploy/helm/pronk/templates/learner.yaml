{{- if or (gt (len .Release.Name) 46) (not (regexMatch "^[a-z][a-z0-9-]*$" .Release.Name)) }}
{{- fail "the release's name goes into Services' and Jobs' names, so it should start with a letter, have no dot, and have 46 characters at most" }}
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "pronk.learnerJob" . }}
  labels:
    {{- include "pronk.labels" (list . "learner") | nindent 4 }}
    {{- include "pronk.queueLabel" . | nindent 4 }}
spec:
  {{- if .Values.suspend }}
  suspend: true
  {{- end }}
  {{- include "pronk.expiry" . | nindent 2 }}
  {{- include "pronk.learnerSpec" . | nindent 2 }}
