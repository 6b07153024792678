{{- define "muster.selector" -}}
app.kubernetes.io/name: muster-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "muster.labels" -}}
{{ include "muster.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "muster.tag" -}}
{{ .Values.tag | default .Chart.AppVersion | toString }}
{{- end }}

{{- define "muster.operatorImage" -}}
{{- if contains "/" .Values.images.operator -}}
{{ .Values.images.operator }}
{{- else -}}
{{ with .Values.registry }}{{ trimSuffix "/" . }}/{{ end }}{{ .Values.images.operator }}:{{ include "muster.tag" . }}
{{- end }}
{{- end }}

{{/* The values that the operator reads. */}}
{{- define "muster.settings" -}}
{{- $settings := pick .Values "registry" "images" "imagePullPolicy" "imagePullSecrets" "podTemplate" "instanceTypes" "frameworks" "compilerClasses" -}}
{{ set $settings "tag" (include "muster.tag" .) | toYaml }}
{{- end }}
