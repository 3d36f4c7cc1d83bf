{{- with .Values.monitoring.podMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "pronk.metadata" (list $ "metrics") | nindent 2 }}
    {{- with .labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "pronk.selector" (list $) | nindent 6 }}
  podTargetLabels: [run]
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .interval }}
{{- end }}
{{- end }}
