apiVersion: v1
kind: Service
metadata:
  {{- include "pronk.metadata" (list . "weights") | nindent 2 }}
spec:
  # Headless, so that the learner finds each replica and publishes to it.
  clusterIP: None
  selector:
    {{- include "pronk.selector" (list . "weights") | nindent 4 }}
  ports:
    - name: grpc
      port: 50052
      targetPort: grpc
