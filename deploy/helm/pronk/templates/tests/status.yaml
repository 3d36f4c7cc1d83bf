# `helm test`: a live run's learner answers a pod that has the actors' image and credentials.
apiVersion: v1
kind: Pod
metadata:
  {{- include "pronk.metadata" (list . "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- with .Values.actors.serviceAccount.name }}
  serviceAccountName: {{ . }}
  {{- end }}
  {{- include "pronk.placement" (list . "actors" nil) | nindent 2 }}
  containers:
    - name: status
      {{- include "pronk.image" (list . "actors") | nindent 6 }}
      command: [pronk, status, "{{ .Release.Name }}-learner:50051", --wait-seconds=120]
      env:
        {{- include "pronk.credentialVariables" (list . "actors") | nindent 8 }}
      resources:
        {{- include "pronk.helperResources" . | nindent 8 }}
      securityContext:
        {{- toYaml .Values.securityContext | nindent 8 }}
      volumeMounts:
        - name: credentials
          mountPath: /etc/pronk/credentials
          readOnly: true
  volumes:
    {{- include "pronk.credentialVolume" (list . "actors") | nindent 4 }}
