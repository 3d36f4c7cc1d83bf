{{- if and (include "pronk.isOnVolume" .) (not .Values.storage.existingClaim) }}
{{- if not .Values.storage.createInCluster }}
{{ include "pronk.claimResource" . }}
{{- else }}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "persistentvolumeclaims") "verbs" (list "create")) }}
{{- include "pronk.access" (list . "claim" $rules) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-claim-{{ list .Chart.Version .Values | toJson | sha256sum | trunc 8 }}
  labels:
    {{- include "pronk.labels" (list . "claim") | nindent 4 }}
spec:
  {{- include "pronk.expiry" . | nindent 2 }}
  template:
    metadata:
      labels:
        {{- include "pronk.podLabels" (list . "claim") | nindent 8 }}
    spec:
      {{- $claim := include "pronk.claimResource" . | fromYaml }}
      {{- $_ := set $claim "metadata" (dict "name" $claim.metadata.name "labels" (include "pronk.podLabels" (list . "run") | fromYaml)) }}
      {{- include "pronk.helperPod" (list . "claim" "claim_maker" (list (toJson $claim))) | nindent 6 }}
{{- end }}
{{- end }}

{{- define "pronk.claimResource" -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "pronk.metadata" (list . "run") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.storage.storageClass }}
  storageClassName: {{ . }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.storage.size }}
{{- end }}
