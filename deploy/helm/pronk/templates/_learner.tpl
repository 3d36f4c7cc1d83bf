{{/* The learner's Job, less the name that is a hash of this. */}}
{{- define "pronk.learnerSpec" -}}
{{- $learner := .Values.learner -}}
{{- $env := dict
  "PRONK_CONFIG" "/etc/pronk/config/config.yaml"
  "PRONK_RUN_DIR" (include "pronk.runDir" .)
  "PRONK_WEIGHTS" (printf "%s-weights:50052" .Release.Name)
  "PRONK_LOCK_WAIT_SECONDS" "120" -}}
{{- $volumes := list (dict "name" "config" "configMap" (dict "name" (printf "%s-config" .Release.Name))) -}}
{{- $mounts := list (dict "name" "config" "mountPath" "/etc/pronk/config" "readOnly" true) -}}
{{- if include "pronk.isOnVolume" . -}}
{{- $volumes = append $volumes (dict "name" "runs" "persistentVolumeClaim" (dict "claimName" (include "pronk.claim" .))) -}}
{{- $mounts = append $mounts (dict "name" "runs" "mountPath" "/runs") -}}
{{- end -}}
{{- with $learner.resumeFrom -}}
{{- $_ := set $env "PRONK_RESUME_FROM" . -}}
{{- end -}}
{{- $ranks := include "pronk.ranks" . | int -}}
{{- if and $learner.gpus (eq (toString (include "pronk.learnerConfig" . | fromJson).device) "cpu") -}}
{{- fail "config.learner.device is cpu, so learner.gpus should be 0" -}}
{{- end -}}
{{- $settings := list (gt (int $learner.gpus) 0 | ternary "learner.device=cuda" "") (gt $ranks 1 | ternary (printf "learner.ranks=%d" $ranks) "") -}}
{{- with compact $settings -}}
{{- $_ := set $env "PRONK_SET" (join " " .) -}}
{{- end -}}
{{- $pod := dict "root" . "env" $env "volumes" $volumes "volumeMounts" $mounts
  "threadsInConfig" (include "pronk.learnerConfig" . | fromJson).threads -}}
{{- if include "pronk.needsRecipe" . -}}
{{- $_ := set $pod "initContainer" (include "pronk.recipeContainer" (list . $mounts)) -}}
{{- $_ := set $pod "volumes" (concat $volumes (include "pronk.recipeVolumes" . | fromJsonArray)) -}}
{{- $_ := set $env "PRONK_CONFIG" "/tmp/config.yaml" -}}
{{- end -}}
# With no `completions`, the sweeper can raise this to replace a pod that is lost.
parallelism: 1
backoffLimit: {{ $learner.retries }}
podFailurePolicy:
  rules:
    # Evicted, or stopped by SIGTERM after a checkpoint: not the run's fault.
    - action: Ignore
      onPodConditions:
        - {type: DisruptionTarget, status: "True"}
    - action: Ignore
      onExitCodes: {operator: In, values: [143]}
    # A bad config or environment, which trying again can't mend.
    - action: FailJob
      onExitCodes: {operator: In, values: [2]}
template:
  {{- include "pronk.learnerPod" $pod | nindent 2 }}
{{- end }}

{{/* One for each GPU, or else one for each pod, unless the config asks for more. */}}
{{- define "pronk.ranks" -}}
{{- $learner := .Values.learner -}}
{{- $least := mul $learner.pods (max 1 $learner.gpus) -}}
{{- $ranks := (include "pronk.learnerConfig" . | fromJson).ranks | default $least | int -}}
{{- if or (mod $ranks $learner.pods) (and $learner.gpus (ne $ranks (int $least))) -}}
{{- fail "config.learner.ranks should be a multiple of learner.pods, with one for each GPU; leave it out to have it follow from those" -}}
{{- end -}}
{{ $ranks }}
{{- end }}

{{/* A pod with some of the learner's ranks. It takes what "pronk.pod" does, less the component. */}}
{{- define "pronk.learnerPod" -}}
{{- $learner := .root.Values.learner -}}
{{- $ranks := include "pronk.ranks" .root | int -}}
{{- $_ := set . "component" "learner" -}}
{{- if $learner.gpus -}}
{{- $_ := set . "resources" (merge (dict "limits" (dict $learner.gpuResource $learner.gpus)) $learner.resources) -}}
{{- end -}}
{{- if gt $ranks 1 -}}
{{- $_ := set . "advertises" true -}}
{{- $_ := set .env "PRONK_LOCAL_RANKS" (div $ranks $learner.pods) -}}
{{- if .root.Values.tls.existingSecret -}}
{{- $_ := set .env "PRONK_TLS_SERVER_NAME" (printf "%s-learner" .root.Release.Name) -}}
{{- end -}}
{{- /* NCCL needs more than a container's 64 MB. */ -}}
{{- $_ := set . "volumes" (append (default list .volumes) (dict "name" "shared-memory" "emptyDir" (dict "medium" "Memory"))) -}}
{{- $_ := set . "volumeMounts" (append (default list .volumeMounts) (dict "name" "shared-memory" "mountPath" "/dev/shm")) -}}
{{- end -}}
{{- include "pronk.pod" . -}}
{{- end }}
