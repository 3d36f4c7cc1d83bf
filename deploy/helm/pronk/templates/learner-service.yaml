apiVersion: v1
kind: Service
metadata:
  {{- include "pronk.metadata" (list . "learner") | nindent 2 }}
spec:
  selector:
    {{- include "pronk.selector" (list . "learner") | nindent 4 }}
  ports:
    - name: grpc
      port: 50051
      targetPort: grpc
    {{- if .Values.actors.autoscaler.enabled }}
    - name: metrics
      port: 9090
      targetPort: metrics
    {{- end }}
