{{/*
The learner has no simulator, so an init container with the actors' image tries the environment and
writes the config. See pronk/launch/pod/recipe.py.
*/}}

{{/* "true" if the config may need a recipe or sizes for a GPU, and otherwise nothing. */}}
{{- define "pronk.needsRecipe" -}}
{{- $config := include "pronk.config" . | fromYaml -}}
{{ if or .Values.what (include "pronk.hasGpu" .) (not (pick $config "preset" "algo" "model" "connectors")) }}true{{ end }}
{{- end }}

{{- define "pronk.hasGpu" -}}
{{- $learner := .Values.learner -}}
{{ if or $learner.gpus (get (($learner.resources).limits | default dict) $learner.gpuResource | int) }}true{{ end }}
{{- end }}

{{/* It takes the root and the learner's mounts. It needs the learner's keys to read a saved run. */}}
{{- define "pronk.recipeContainer" -}}
{{- $root := index . 0 -}}
{{- $values := $root.Values -}}
{{- $variables := dict "PRONK_LOG_FORMAT" (dict "name" "PRONK_LOG_FORMAT" "value" $values.logFormat) -}}
{{- $mounts := dict "/tmp" (dict "name" "tmp" "mountPath" "/tmp") -}}
{{- if ($values.code).secrets -}}
{{- range $name, $value := include "pronk.codeVariables" $root | fromJson -}}
{{- $_ := set $variables $name (dict "name" $name "value" $value) -}}
{{- end -}}
{{- $_ := set $mounts "/code" (dict "name" "code" "mountPath" "/code") -}}
{{- end -}}
{{- range $values.learner.volumeMounts }}{{ $_ := set $mounts .mountPath . }}{{ end -}}
{{- range $values.actors.volumeMounts -}}
{{- $_ := set $mounts .mountPath (merge (dict "name" (print "actors-" .name)) .) -}}
{{- end -}}
{{- range index . 1 }}{{ $_ := set $mounts .mountPath . }}{{ end -}}
{{- /* A variable may refer to an earlier one, so the user's keep their order. */ -}}
{{- $own := concat $values.learner.env $values.actors.env -}}
{{- $last := dict -}}
{{- range $index, $variable := $own -}}
{{- $_ := set $last $variable.name $index -}}
{{- $_ := unset $variables $variable.name -}}
{{- end -}}
{{- $env := list -}}
{{- range $variables }}{{ $env = append $env . }}{{ end -}}
{{- range $index, $variable := $own -}}
{{- if eq $index (get $last $variable.name) }}{{ $env = append $env $variable }}{{ end -}}
{{- end -}}
{{- if include "pronk.isRemote" $root -}}
{{- $env = concat $env (include "pronk.credentialVariables" (list $root "learner") | fromYamlArray) -}}
{{- $env = concat $env (include "pronk.clientTokenVariable" $root | fromYamlArray) -}}
{{- $path := "/etc/pronk/credentials" -}}
{{- $_ := set $mounts $path (dict "name" "credentials" "mountPath" $path "readOnly" true) -}}
{{- end -}}
- name: recipe
  {{- include "pronk.image" (list $root "actors") | nindent 2 }}
  command: [python, -P, -m, pronk.launch.pod.recipe, /etc/pronk/config, /tmp/config.yaml]
  args:
    - --reason-file=/dev/termination-log
    - {{ printf "--run-dir=%s" (include "pronk.runDir" $root) | quote }}
    {{- if include "pronk.hasGpu" $root }}
    - --has-gpu
    {{- end }}
    {{- if gt (include "pronk.ranks" $root | int) 1 }}
    - --ranks={{ include "pronk.ranks" $root }}
    {{- end }}
    {{- if include "pronk.isRemote" $root }}
    - --actors={{ $root.Release.Name }}-actors:50060
    {{- end }}
    {{- with $values.what }}
    - {{ printf "--what=%s" . | quote }}
    {{- end }}
  {{- if ($values.code).secrets }}
  workingDir: /code/source
  {{- end }}
  env:
    {{- toYaml $env | nindent 4 }}
  {{- with concat $values.learner.envFrom $values.actors.envFrom }}
  envFrom:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  terminationMessagePolicy: FallbackToLogsOnError
  resources:
    {{- range $kind, $amounts := pick $values.actors.resources "requests" "limits" }}
    {{ $kind }}: {{ pick $amounts "cpu" "memory" | toJson }}
    {{- end }}
  securityContext:
    {{- toYaml $values.securityContext | nindent 4 }}
  volumeMounts:
    {{- range $mounts }}
    - {{ toJson . }}
    {{- end }}
{{- end }}

{{/* The actors' volumes as JSON, under names that can't be those of the learner's. */}}
{{- define "pronk.recipeVolumes" -}}
{{- $volumes := list -}}
{{- range .Values.actors.volumes -}}
{{- $volumes = append $volumes (merge (dict "name" (print "actors-" .name)) .) -}}
{{- end -}}
{{ toJson $volumes }}
{{- end }}
