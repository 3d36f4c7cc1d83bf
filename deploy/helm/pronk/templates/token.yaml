{{- if not (or .Values.auth.existingSecret .Values.auth.createInCluster) }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace (printf "%s-token" .Release.Name) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "pronk.metadata" (list . "token") | nindent 2 }}
data:
  token: {{ dig "data" "token" (randAlphaNum 43 | b64enc) $kept }}
  client-token: {{ dig "data" "client-token" (randAlphaNum 43 | b64enc) $kept }}
{{- end }}
