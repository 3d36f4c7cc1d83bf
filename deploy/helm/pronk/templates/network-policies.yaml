{{- if .Values.networkPolicy.enabled }}
{{- $hasRanks := gt (include "pronk.ranks" . | int) 1 }}
{{- $followers := gt (int .Values.learner.pods) 1 | ternary "followers" "" }}
{{- $clients := include "pronk.ownClients" . | int | empty | ternary "" "clients" }}
{{- $server := (.Values.server).replicas | empty | ternary "" "server" }}
{{- $packages := (.Values.code).hasRequirements | empty | ternary "" "packages" }}
{{- range $component := list "learner" $followers "actors" "weights" $clients $server $packages | compact }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "pronk.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "pronk.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- if and (eq $component "learner") $.Values.actors.autoscaler.enabled }}
    - ports: [{port: metrics}]
      from:
        - podSelector:
            matchLabels:
              {{- include "pronk.selector" (list $ "sweeper") | nindent 14 }}
    {{- end }}
    {{- if eq $component "packages" }}
    - ports: [{port: http}]
      from:
        - podSelector:
            matchLabels:
              {{- include "pronk.selector" (list $) | nindent 14 }}
    {{- else if include "pronk.serves" (list $ $component) }}
    # Several ranks take whichever ports are free.
    - ports: {{ and $hasRanks (has $component (list "learner" "followers")) | ternary "[]" "[{port: grpc}]" }}
      from:
        - podSelector:
            matchLabels:
              {{- include "pronk.selector" (list $) | nindent 14 }}
        {{- $isForSimulators := has $component (list "actors" "server") }}
        {{- with get $.Values.networkPolicy ($isForSimulators | ternary "simulatorsFrom" "clientsFrom") }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- end }}
    {{- with has $component (list "followers" "packages") | ternary list $.Values.networkPolicy.metricsFrom }}
    - ports:
        - port: metrics
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
{{- end }}
