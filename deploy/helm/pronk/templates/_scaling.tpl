{{/* How many pods each Deployment has, and who decides. See pronk/launch/pod/sweeper.py. */}}

{{/* As JSON, the number of pods of each component that is of use only while the learner runs. */}}
{{- define "pronk.counts" -}}
{{- $counts := dict "actors" (int .Values.actors.count) "weights" (int .Values.weights.replicas) -}}
{{- if gt (int .Values.learner.pods) 1 }}{{ $_ := set $counts "followers" (sub .Values.learner.pods 1) }}{{ end -}}
{{- with include "pronk.ownClients" . | int }}{{ $_ := set $counts "clients" . }}{{ end -}}
{{- if (.Values.code).hasRequirements }}{{ $_ := set $counts "packages" 1 }}{{ end -}}
{{ toJson $counts }}
{{- end }}

{{/*
A Deployment's `replicas`, unless the sweeper sets it. It takes the root and a component.

Kubernetes gives a new Deployment without that field one pod, so a run that has to wait begins with
an explicit zero. `helm template` finds no service account, and so never renders one that Argo CD
would then enforce.
*/}}
{{- define "pronk.replicas" -}}
{{- $root := index . 0 -}}
{{- $release := $root.Release -}}
{{- if not $root.Values.sweeper.enabled -}}
{{- if or $root.Values.actors.autoscaler.enabled $root.Values.queue $root.Values.suspend -}}
{{- fail "actors.autoscaler, queue and suspend need sweeper.enabled" -}}
{{- end -}}
replicas: {{ get (include "pronk.counts" $root | fromJson) (index . 1) }}
{{- else if and $release.IsInstall (or $root.Values.queue $root.Values.suspend) (lookup "v1" "ServiceAccount" $release.Namespace "default") -}}
replicas: 0
{{- end -}}
{{- end }}

{{/* The labels that put a Job or a Deployment in a queue of Kueue's. */}}
{{- define "pronk.queueLabel" -}}
{{- with .Values.queue -}}
kueue.x-k8s.io/queue-name: {{ . | quote }}
{{- end -}}
{{- end }}

{{/* As "pronk.metadata", for a Deployment that waits its turn in the queue. */}}
{{- define "pronk.workloadMetadata" -}}
{{ include "pronk.metadata" . }}
{{- include "pronk.queueLabel" (index . 0) | nindent 2 }}
{{- end }}

{{/* A Job's field for how long it is kept once it has ended. */}}
{{- define "pronk.expiry" -}}
{{- with float64 (.Values.expireAfterHours | default 0) -}}
ttlSecondsAfterFinished: {{ mulf . 3600 | int }}
{{- end -}}
{{- end }}
