{{- define "fleetwright.name" -}}
{{- .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "fleetwright.fullname" -}}
{{- $name := include "fleetwright.name" . -}}
{{- $joined := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) -}}
{{- .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "fleetwright.serviceAccount" -}}
{{- if not (or .Values.serviceAccount.create .Values.serviceAccount.name) -}}
  {{- fail "serviceAccount.name is required when serviceAccount.create is false" -}}
{{- end -}}
{{- .Values.serviceAccount.name | default (include "fleetwright.fullname" .) -}}
{{- end -}}

{{- define "fleetwright.image" -}}
{{- $image := .Values.image -}}
{{- required "image.repository is required: build the image and push it to a registry of yours (docs/install.md)" $image.repository -}}
:{{ $image.tag | default .Chart.AppVersion }}{{ with $image.digest }}@{{ . }}{{ end -}}
{{- end -}}

{{- define "fleetwright.selector" -}}
app.kubernetes.io/name: {{ include "fleetwright.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/*
An object's metadata. Takes a dict with `root`, and optionally `name` or a `suffix` to the release's, `namespace`,
`clusterWide`, `labels` and `annotations`.
*/}}
{{- define "fleetwright.metadata" -}}
{{- $root := .root -}}
{{- $labels := include "fleetwright.selector" $root | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/version" $root.Chart.AppVersion -}}
{{- $_ = set $labels "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- $_ = set $labels "helm.sh/chart" (printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_") -}}
name: {{ .name | default (print (include "fleetwright.fullname" $root) (.suffix | default "")) | quote }}
{{- if not .clusterWide }}
namespace: {{ .namespace | default $root.Release.Namespace | quote }}
{{- end }}
labels: {{- merge $labels (.labels | default dict) ($root.Values.additionalLabels | default dict) | toYaml | nindent 2 }}
{{- with merge dict (.annotations | default dict) ($root.Values.additionalAnnotations | default dict) }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}
