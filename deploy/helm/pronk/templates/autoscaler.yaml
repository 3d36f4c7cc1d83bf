{{- if .Values.actors.autoscaler.enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "pronk.metadata" (list . "actors") | nindent 2 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ .Release.Name }}-actors
  minReplicas: {{ .Values.actors.autoscaler.min }}
  maxReplicas: {{ .Values.actors.autoscaler.max }}
  metrics:
    # One pod for each wanted actor.
    - type: External
      external:
        metric:
          name: pronk_learner_wanted_actors
          selector:
            matchLabels:
              run: {{ .Release.Name | quote }}
        target:
          type: AverageValue
          averageValue: "1"
{{- end }}
