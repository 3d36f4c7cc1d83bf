{{/* The learner's Job, less the name that is a hash of this. */}}
{{- define "pronk.learnerSpec" -}}
{{- $learner := .Values.learner -}}
{{- $env := dict
  "PRONK_CONFIG" "/etc/pronk/config/config.yaml"
  "PRONK_RUN_DIR" (.Values.storage.url | default (printf "/runs/%s" .Release.Name))
  "PRONK_WEIGHTS" (printf "%s-weights:50052" .Release.Name)
  "PRONK_WAIT_SECONDS" "120" -}}
{{- $volumes := list (dict "name" "config" "configMap" (dict "name" (printf "%s-config" .Release.Name))) -}}
{{- $mounts := list (dict "name" "config" "mountPath" "/etc/pronk/config" "readOnly" true) -}}
{{- if not .Values.storage.url -}}
{{- $volumes = append $volumes (dict "name" "runs" "persistentVolumeClaim" (dict "claimName" (include "pronk.claim" .))) -}}
{{- $mounts = append $mounts (dict "name" "runs" "mountPath" "/runs") -}}
{{- else if .Values.storage.existingClaim -}}
{{- fail "set storage.url or storage.existingClaim, not both" -}}
{{- end -}}
{{- $pod := dict "root" . "component" "learner" "env" $env "volumes" $volumes "volumeMounts" $mounts
  "threadsInConfig" (default dict .Values.config.learner).threads -}}
{{- if $learner.gpus -}}
{{- $_ := set $env "PRONK_SET" "learner.device=cuda" -}}
{{- $_ := set $pod "resources" (merge (dict "limits" (dict $learner.gpuResource $learner.gpus)) $learner.resources) -}}
{{- $_ := set $pod "tolerations" (list (dict "key" $learner.gpuResource "operator" "Exists" "effect" "NoSchedule")) -}}
{{- end -}}
backoffLimit: {{ $learner.retries }}
podFailurePolicy:
  rules:
    # Evicted, or stopped by SIGTERM after a checkpoint: not the run's fault.
    - action: Ignore
      onPodConditions:
        - {type: DisruptionTarget, status: "True"}
    - action: Ignore
      onExitCodes: {containerName: learner, operator: In, values: [143]}
    # A bad config, which trying again can't mend.
    - action: FailJob
      onExitCodes: {containerName: learner, operator: In, values: [2]}
template:
  {{- include "pronk.pod" $pod | nindent 2 }}
{{- end }}
