# What `pronk list` and `pronk fetch` need to know. Like the run directory, it outlasts the release.
# The sweeper adds `outcome` and the weight store's `image`, which outlast their objects.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "pronk.metadata" (list . "record") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
data:
  {{- $config := include "pronk.config" . | fromYaml }}
  what: {{ .Values.what | default (default dict $config.env).id | default $config.preset | default "" | toString | toJson }}
  submitter: {{ .Values.submitter | toJson }}
  runDir: {{ include "pronk.runDir" . | toJson }}
  {{- if include "pronk.isOnVolume" . }}
  reader: {{ include "pronk.reader" . | fromYaml | toJson | toJson }}
  {{- end }}

{{- /* A pod through which the volume can be read. */}}
{{- define "pronk.reader" -}}
apiVersion: v1
kind: Pod
metadata:
  generateName: {{ .Release.Name }}-reader-
  labels:
    {{- include "pronk.podLabels" (list . "reader") | nindent 4 }}
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 0
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    {{- include "pronk.podSecurityContext" . | nindent 4 }}
  imagePullSecrets: {{ toJson .Values.weights.imagePullSecrets }}
  # While a learner has the volume, it can be mounted only on that learner's node.
  tolerations: [{operator: Exists, effect: NoSchedule}]
  affinity:
    podAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels:
                {{- include "pronk.selector" (list . "learner") | nindent 16 }}
  containers:
    - name: reader
      {{- include "pronk.image" (list . "weights") | nindent 6 }}
      command: [sleep, "3600"]
      resources:
        {{- include "pronk.helperResources" . | nindent 8 }}
      securityContext:
        {{- toYaml .Values.securityContext | nindent 8 }}
      volumeMounts: [{name: runs, mountPath: /runs, readOnly: true}]
  volumes: [{name: runs, persistentVolumeClaim: {claimName: {{ include "pronk.claim" . | quote }}}}]
{{- end }}
