{{- if include "pronk.hasClients" . }}
{{ include "pronk.policyService" (list . "actors") }}
{{- end }}
{{- with include "pronk.ownClients" . | int }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "pronk.workloadMetadata" (list $ "clients") | nindent 2 }}
spec:
  {{- include "pronk.replicas" (list $ "clients") | nindent 2 }}
  # No client with an earlier environment may play for the new learner.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "pronk.selector" (list $ "clients") | nindent 6 }}
  template:
    {{- $command := list "pronk" "connect" (printf "%s-actors:50060" $.Release.Name) "--stay" }}
    {{- /* A client reads its environment's settings once, so a change of them must replace it. */}}
    {{- $settings := list $.Values.what (include "pronk.config" $ | fromYaml).env | toJson | sha256sum }}
    {{- $base := deepCopy $.Values.actors }}
    {{- $_ := set $base.podAnnotations "pronk/environment" $settings }}
    {{- $pod := dict "root" $ "component" "clients" "base" $base "account" "actors" "command" $command "env" dict }}
    {{- include "pronk.podLike" $pod | nindent 4 }}
{{- end }}
