{{/* The token and the TLS files. Actors get a private key only if they have to show a certificate. */}}

{{/* "true" if a component listens for calls, and otherwise nothing. */}}
{{- define "pronk.serves" -}}
{{- if eq (index . 1) "actors" }}{{ include "pronk.hasClients" (index . 0) }}
{{- else if ne (index . 1) "clients" }}true{{ end }}
{{- end }}

{{- define "pronk.credentialVariables" -}}
{{- $tls := (index . 0).Values.tls -}}
{{- $serves := include "pronk.serves" . | empty | not -}}
- name: PRONK_TOKEN_FILE
  value: /etc/pronk/credentials/token
{{- if $tls.existingSecret }}
- name: PRONK_TLS_CA
  value: /etc/pronk/credentials/ca.crt
{{- if or $serves $tls.mutual }}
- name: PRONK_TLS_CERT
  value: /etc/pronk/credentials/tls.crt
- name: PRONK_TLS_KEY
  value: /etc/pronk/credentials/tls.key
{{- end }}
{{- if and $serves $tls.mutual }}
- name: PRONK_TLS_MUTUAL
  value: "true"
{{- end }}
{{- else if or $tls.mutual $tls.existingActorSecret }}
{{- fail "tls.mutual and tls.existingActorSecret need tls.existingSecret" }}
{{- end }}
{{- end }}

{{- define "pronk.credentialVolume" -}}
{{- $root := index . 0 -}}
{{- $tls := $root.Values.tls -}}
{{- $serves := include "pronk.serves" . | empty | not -}}
- name: credentials
  projected:
    defaultMode: 288 # 0440
    sources:
      - secret:
          name: {{ include "pronk.tokenSecret" $root }}
          items:
            - {key: {{ has (index . 1) (list "clients" "server") | ternary "client-token" "token" }}, path: token}
      {{- if $tls.existingSecret }}
      - secret:
          name: {{ $serves | ternary "" $tls.existingActorSecret | default $tls.existingSecret }}
          items:
            - {key: ca.crt, path: ca.crt}
            {{- if or $serves $tls.mutual }}
            - {key: tls.crt, path: tls.crt}
            - {key: tls.key, path: tls.key}
            {{- end }}
      {{- end }}
{{- end }}
