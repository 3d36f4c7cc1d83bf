{{- if .Values.sweeper.enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  # A Job can't be changed, so each upgrade has a sweeper of its own.
  name: {{ .Release.Name }}-sweeper-{{ list .Release.Revision .Chart.Version .Values | toJson | sha256sum | trunc 8 }}
  labels:
    {{- include "pronk.labels" (list . "sweeper") | nindent 4 }}
spec:
  # With a podFailurePolicy, it would not be replaced if its own node died.
  backoffLimit: 10000
  {{- include "pronk.expiry" . | nindent 2 }}
  template:
    metadata:
      labels:
        {{- include "pronk.podLabels" (list . "sweeper") | nindent 8 }}
        {{- with .Values.sweeper.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.sweeper.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- $arguments := list .Release.Name (include "pronk.learnerJob" .) }}
      {{- range $component, $count := include "pronk.counts" . | fromJson }}
      {{- $arguments = append $arguments (printf "%s=%d" $component (int $count)) }}
      {{- end }}
      {{- if .Values.sweeper.keepsCounts }}
      {{- $arguments = append $arguments "--keep-counts" }}
      {{- end }}
      {{- with .Values.actors.autoscaler }}
      {{- if and .enabled (gt (int .min) (int .max)) }}{{ fail "actors.autoscaler.min should be at most actors.autoscaler.max" }}{{ end }}
      {{- if .enabled }}
      {{- $arguments = concat $arguments (list (printf "--fewest-actors=%d" (int .min)) (printf "--most-actors=%d" (int .max))) }}
      {{- end }}
      {{- end }}
      {{- if .Values.sweeper.replacesLostLearner }}
      {{- $arguments = append $arguments "--replace-lost" }}
      {{- end }}
      {{- if .Values.sweeper.deletesLostPods }}
      {{- $arguments = append $arguments "--delete-lost" }}
      {{- end }}
      {{- include "pronk.helperPod" (list . "sweeper" "sweeper" $arguments) | nindent 6 }}
{{- end }}
