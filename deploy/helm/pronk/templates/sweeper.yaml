{{- if .Values.sweeper.enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  # Each upgrade brings the Deployments back, so each has a sweeper of its own.
  name: {{ .Release.Name }}-sweeper-{{ list .Release.Revision .Chart.Version .Values | toJson | sha256sum | trunc 8 }}
  labels:
    {{- include "pronk.labels" (list . "sweeper") | nindent 4 }}
spec:
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
      - action: Ignore
        onExitCodes: {containerName: sweeper, operator: In, values: [143]}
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
      restartPolicy: Never
      serviceAccountName: {{ .Release.Name }}-sweeper
      {{- include "pronk.placement" (list . "weights" list) | nindent 6 }}
      containers:
        - name: sweeper
          {{- include "pronk.image" (list . "weights") | nindent 10 }}
          command: [python, -m, pronk.kubernetes.sweeper]
          args:
            - app.kubernetes.io/name=pronk,app.kubernetes.io/instance={{ .Release.Name }},app.kubernetes.io/component=learner
            {{- include "pronk.deployments" . | fromJsonArray | toYaml | nindent 12 }}
          resources:
            requests: {cpu: 10m, memory: 48Mi}
            limits: {memory: 128Mi}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
{{- end }}
