{{- if (.Values.code).hasRequirements }}
# This pod installs the requirements once, and the run's other pods get them from it.
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "pronk.workloadMetadata" (list . "packages") | nindent 2 }}
spec:
  {{- include "pronk.replicas" (list . "packages") | nindent 2 }}
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "pronk.selector" (list . "packages") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "pronk.podLabels" (list . "packages") | nindent 8 }}
    spec:
      serviceAccountName: {{ .Values.actors.serviceAccount.name | default (printf "%s-actors" .Release.Name) }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      {{- include "pronk.placement" (list . "actors" .Values.actors.resources) | nindent 6 }}
      initContainers:
        {{- include "pronk.codeContainer" (list . "actors" "offers") | nindent 8 }}
      containers:
        - name: packages
          {{- include "pronk.image" (list . "actors") | nindent 10 }}
          command: [python, -m, http.server, --directory=/code/public, "8080"]
          ports: [{name: http, containerPort: 8080}]
          readinessProbe: {tcpSocket: {port: http}, periodSeconds: 1}
          resources:
            {{- include "pronk.helperResources" . | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts: [{name: code, mountPath: /code, readOnly: true}]
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- include "pronk.codeVolumes" . | nindent 8 }}
        {{- with .Values.actors.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "pronk.metadata" (list . "packages") | nindent 2 }}
spec:
  selector:
    {{- include "pronk.selector" (list . "packages") | nindent 4 }}
  ports: [{name: http, port: 8080, targetPort: http}]
{{- end }}
