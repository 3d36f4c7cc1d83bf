{{- if .Values.sweeper.enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  # Each upgrade brings the Deployments back, so each has a sweeper of its own.
  name: {{ .Release.Name }}-sweeper-{{ list .Release.Revision .Chart.Version .Values | toJson | sha256sum | trunc 8 }}
  labels:
    {{- include "pronk.labels" (list . "sweeper") | nindent 4 }}
spec:
  # With a podFailurePolicy, it would not be replaced if its own node died.
  backoffLimit: 10000
  template:
    metadata:
      labels:
        {{- include "pronk.selector" (list . "sweeper") | nindent 8 }}
        {{- with .Values.sweeper.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.sweeper.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- $selector := printf "app.kubernetes.io/name=pronk,app.kubernetes.io/instance=%s,app.kubernetes.io/component=learner" .Release.Name }}
      {{- $arguments := concat (list $selector) (include "pronk.deployments" . | fromJsonArray) }}
      {{- if .Values.sweeper.replacesLostLearner }}
      {{- $arguments = append $arguments (printf "--replace-lost-pods-of=%s" (include "pronk.learnerJob" .)) }}
      {{- end }}
      {{- if .Values.sweeper.deletesLostPods }}
      {{- $arguments = append $arguments "--delete-lost-pods" }}
      {{- end }}
      {{- include "pronk.helperPod" (list . "sweeper" "sweeper" $arguments) | nindent 6 }}
{{- end }}
