{{- if .Values.networkPolicy.enabled }}
{{- range $component := list "learner" "actors" "weights" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "pronk.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "pronk.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- if ne $component "actors" }}
    - ports:
        - port: grpc
      from:
        - podSelector:
            matchLabels:
              {{- include "pronk.selector" (list $) | nindent 14 }}
        {{- with $.Values.networkPolicy.clientsFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- end }}
    {{- with $.Values.networkPolicy.metricsFrom }}
    - ports:
        - port: metrics
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
{{- end }}
