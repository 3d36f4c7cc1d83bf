{{/*
The pod of one of the services. It takes a dict of:
  root, component (learner, actors, weights, clients or server),
  optionally a command, and the component whose service account it uses,
  env (the variables that the service needs, as a dict),
  and for the learner, resources, volumes, volumeMounts and an initContainer of its own,
  advertises (others reach it by its IP address) and follows (it has no rank 0, and no metrics).
*/}}
{{- define "pronk.pod" -}}
{{- $root := .root -}}
{{- $values := index $root.Values .component -}}
{{- $resources := .resources | default $values.resources -}}
{{- $port := get (dict "learner" 50051 "weights" 50052 "server" 50060) .component -}}
{{- $hasClients := and (eq .component "actors") (include "pronk.hasClients" $root) -}}
{{- $own := list -}}
{{- range $values.env }}{{ $own = append $own .name }}{{ end -}}
{{- $hasCode := and ($root.Values.code).secrets (ne .component "weights") -}}
{{- $env := merge (deepCopy .env) ($hasCode | empty | ternary dict (include "pronk.codeVariables" . | fromJson)) -}}
{{- $annotations := dict "prometheus.io/scrape" (not .follows | toString) "prometheus.io/port" "9090" -}}
{{- if has .component (list "actors" "clients") -}}
{{- /* Otherwise its emptyDir would keep the cluster's autoscaler from removing the node. */ -}}
{{- $_ := set $annotations "cluster-autoscaler.kubernetes.io/safe-to-evict" "true" -}}
{{- else if and (eq .component "learner") (not $root.Values.learner.evictable) -}}
{{- $_ := set $annotations "cluster-autoscaler.kubernetes.io/safe-to-evict" "false" -}}
{{- $_ := set $annotations "karpenter.sh/do-not-disrupt" "true" -}}
{{- end -}}
metadata:
  labels:
    {{- include "pronk.podLabels" (list $root (.follows | default false | ternary "followers" .component)) | nindent 4 }}
    run: {{ $root.Release.Name | quote }}
    {{- with $values.podLabels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  annotations:
    {{- merge (deepCopy $values.podAnnotations) $annotations | toYaml | nindent 4 }}
spec:
  {{- if eq .component "learner" }}
  restartPolicy: {{ .follows | default false | ternary "Always" "Never" }}
  terminationGracePeriodSeconds: 60
  {{- end }}
  serviceAccountName: {{ $values.serviceAccount.name | default (printf "%s-%s" $root.Release.Name (.account | default .component)) }}
  automountServiceAccountToken: false
  {{- include "pronk.placement" (list $root .component $resources) | nindent 2 }}
  {{- if or $hasCode .initContainer }}
  initContainers:
    {{- if $hasCode }}
    {{- include "pronk.codeContainer" (list $root .component) | nindent 4 }}
    {{- end }}
    {{- with .initContainer }}
    {{- . | nindent 4 }}
    {{- end }}
  {{- end }}
  containers:
    - name: {{ .component }}
      {{- include "pronk.image" (list $root .component) | nindent 6 }}
      {{- with .command }}
      command: {{ toJson . }}
      {{- end }}
      {{- if $hasCode }}
      workingDir: /code/source
      {{- end }}
      env:
        {{- range $name, $value := $env }}
        {{- if not (has $name $own) }}
        - name: {{ $name }}
          value: {{ $value | quote }}
        {{- end }}
        {{- end }}
        {{- if not (has "PRONK_LOG_FORMAT" $own) }}
        - name: PRONK_LOG_FORMAT
          value: {{ $root.Values.logFormat }}
        {{- end }}
        {{- if $port }}
        - name: PRONK_LISTEN
          value: "0.0.0.0:{{ $port }}"
        - name: PRONK_PROBES
          value: "0.0.0.0:50050"
        {{- end }}
        {{- if $hasClients }}
        - name: PRONK_SERVE
          value: "0.0.0.0:50060"
        {{- include "pronk.clientTokenVariable" $root | nindent 8 }}
        {{- end }}
        {{- if and .advertises (not (has "PRONK_ADVERTISE" $own)) }}
        - name: PRONK_ADVERTISE
          valueFrom:
            fieldRef:
              fieldPath: status.podIP
        {{- end }}
        {{- if and (ne .component "weights") (default dict $resources.requests).cpu (not .threadsInConfig) (not (has "PRONK_THREADS" $own)) }}
        - name: PRONK_THREADS
          valueFrom:
            resourceFieldRef:
              resource: requests.cpu
        {{- end }}
        {{- include "pronk.credentialVariables" (list $root .component) | nindent 8 }}
        {{- with $values.env }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with $values.envFrom }}
      envFrom:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      ports:
        {{- if or $port $hasClients }}
        - name: grpc
          containerPort: {{ $port | default 50060 }}
        {{- end }}
        {{- if not .follows }}
        - name: metrics
          containerPort: 9090
        {{- end }}
      {{- $check := empty $port | ternary "tcpSocket: {port: metrics}" "grpc: {port: 50050}" }}
      {{- /* A server listens only once its run has a checkpoint. */}}
      {{- $alive := eq .component "server" | ternary "tcpSocket: {port: metrics}" $check }}
      startupProbe:
        {{ $alive }}
        periodSeconds: 1
        timeoutSeconds: 5
        failureThreshold: 300
      livenessProbe:
        {{ $alive }}
        periodSeconds: 10
        timeoutSeconds: 10
        failureThreshold: 6
      {{- if $port }}
      readinessProbe:
        {{ $check }}
        periodSeconds: 2
        timeoutSeconds: 10
      {{- end }}
      terminationMessagePolicy: FallbackToLogsOnError
      resources:
        {{- toYaml $resources | nindent 8 }}
      securityContext:
        {{- toYaml $root.Values.securityContext | nindent 8 }}
      volumeMounts:
        - name: tmp
          mountPath: /tmp
        - name: credentials
          mountPath: /etc/pronk/credentials
          readOnly: true
        {{- if $hasCode }}
        - name: code
          mountPath: /code
        {{- end }}
        {{- with concat (default list .volumeMounts) $values.volumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: tmp
      emptyDir: {}
    {{- include "pronk.credentialVolume" (list $root .component) | nindent 4 }}
    {{- if $hasCode }}
    {{- include "pronk.codeVolumes" $root | nindent 4 }}
    {{- end }}
    {{- with concat (default list .volumes) $values.volumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
