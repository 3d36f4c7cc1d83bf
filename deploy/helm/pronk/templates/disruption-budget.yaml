{{- if not .Values.learner.evictable }}
# A drain waits for the run, and doesn't make it start again from its checkpoint.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "pronk.metadata" (list . "learner") | nindent 2 }}
spec:
  minAvailable: {{ .Values.learner.pods }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "pronk.selector" (list .) | nindent 6 }}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [learner, followers]}
{{- end }}
