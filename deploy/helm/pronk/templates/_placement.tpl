{{/* Where and as whom a pod runs. It takes the root, a component, and its resources or nil. */}}
{{- define "pronk.placement" -}}
{{- $root := index . 0 -}}
{{- $values := deepCopy (index $root.Values (index . 1)) -}}
{{- if and $values.spot (not $values.affinity.nodeAffinity) -}}
{{- $_ := set $values.affinity "nodeAffinity" (include "pronk.spotAffinity" . | fromYaml) -}}
{{- end -}}
{{- if and (eq (index . 1) "learner") (include "pronk.needsRecipe" $root) -}}
{{- $_ := set $values "imagePullSecrets" (concat $values.imagePullSecrets $root.Values.actors.imagePullSecrets | uniq) -}}
{{- end -}}
enableServiceLinks: false
securityContext:
  {{- include "pronk.podSecurityContext" $root | nindent 2 }}
{{- range $key, $value := pick $values "imagePullSecrets" "nodeSelector" "affinity" "topologySpreadConstraints" "priorityClassName" "runtimeClassName" }}
{{- if $value }}
{{ toYaml (dict $key $value) }}
{{- end }}
{{- end }}
tolerations:
  {{- include "pronk.tolerations" . | nindent 2 }}
{{- end }}

{{- define "pronk.podSecurityContext" -}}
{{- $context := deepCopy .Values.podSecurityContext -}}
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" -}}
{{- range list "runAsUser" "runAsGroup" "fsGroup" -}}
{{- if eq (get $context . | int) 10001 }}{{ $_ := unset $context . }}{{ end -}}
{{- end -}}
{{- end -}}
{{ toYaml $context }}
{{- end }}

{{- define "pronk.tolerations" -}}
{{- $root := index . 0 -}}
{{- $values := index $root.Values (index . 1) -}}
{{- $all := $values.tolerations -}}
{{- $own := list -}}
{{- range $all }}{{ $own = append $own .key }}{{ end -}}
{{- /* A pod leaves a node that has stopped answering after one minute, and not the usual five. */ -}}
{{- range list "node.kubernetes.io/not-ready" "node.kubernetes.io/unreachable" -}}
{{- if not (has . $own) -}}
{{- $all = append $all (dict "key" . "operator" "Exists" "effect" "NoExecute" "tolerationSeconds" 60) -}}
{{- end -}}
{{- end -}}
{{- $taints := $values.spot | empty | ternary list (list "cloud.google.com/gke-spot" "kubernetes.azure.com/scalesetpriority") -}}
{{- if get (default dict (default dict (index . 2)).limits) $root.Values.learner.gpuResource -}}
{{- $taints = append $taints $root.Values.learner.gpuResource -}}
{{- end -}}
{{- range $taints -}}
{{- $all = append $all (dict "key" . "operator" "Exists" "effect" "NoSchedule") -}}
{{- end -}}
{{ toYaml $all }}
{{- end }}

{{- define "pronk.spotAffinity" -}}
preferredDuringSchedulingIgnoredDuringExecution:
  {{- range $label, $value := dict "cloud.google.com/gke-spot" "true" "eks.amazonaws.com/capacityType" "SPOT" "karpenter.sh/capacity-type" "spot" "kubernetes.azure.com/scalesetpriority" "spot" }}
  - weight: 100
    preference:
      matchExpressions:
        - {key: {{ $label }}, operator: In, values: [{{ $value | quote }}]}
  {{- end }}
{{- end }}
