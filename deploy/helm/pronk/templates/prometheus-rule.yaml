{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "pronk.metadata" (list $ "alerts") | nindent 2 }}
    {{- with .labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- $thisRun := printf "namespace=%q, run=%q" $.Release.Namespace $.Release.Name }}
  {{- $.Files.Get "files/alerts.yaml" | replace "run!=\"\"" $thisRun | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- end }}
