{{/* The user's code, which an init container unpacks into /code. See pronk/launch/pod/unpacker.py. */}}

{{/* As JSON. The image's /app stays importable, although it is no longer the working directory. */}}
{{- define "pronk.codeVariables" -}}
{"PYTHONPATH": "/code/packages", "PRONK_IMPORT_PATH": "/app:/code/packages"}
{{- end }}

{{/*
It takes the root and a component, and then "offers" in the pod that installs for the others. It has
its service's variables and volumes, through which pip can be configured.
*/}}
{{- define "pronk.codeContainer" -}}
{{- $root := index . 0 -}}
{{- $values := index $root.Values (index . 1) -}}
- name: code
  {{- include "pronk.image" . | nindent 2 }}
  command: [python, -m, pronk.launch.pod.unpacker, /etc/pronk/code, /code]
  {{- /* A server outlasts the pod that offers the packages. */}}
  {{- if has "offers" (rest .) }}
  args: [--offer]
  {{- else if and $root.Values.code.hasRequirements (ne (index . 1) "server") }}
  args:
    - --url=http://{{ $root.Release.Name }}-packages:8080
    {{- if eq (include "pronk.image" .) (include "pronk.image" (list $root "actors")) }}
    - --same-image
    {{- end }}
  {{- end }}
  {{- pick $values "env" "envFrom" "resources" | toYaml | nindent 2 }}
  terminationMessagePolicy: FallbackToLogsOnError
  securityContext:
    {{- toYaml $root.Values.securityContext | nindent 4 }}
  volumeMounts:
    - {name: tmp, mountPath: /tmp}
    - {name: code, mountPath: /code}
    - {name: packed-code, mountPath: /etc/pronk/code, readOnly: true}
    {{- with $values.volumeMounts }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{- define "pronk.codeVolumes" -}}
- name: code
  emptyDir: {}
- name: packed-code
  projected:
    sources:
      {{- range $index, $name := .Values.code.secrets }}
      - secret:
          name: {{ $name }}
          items:
            - {key: code, path: {{ printf "part-%03d" $index }}}
      {{- end }}
{{- end }}
