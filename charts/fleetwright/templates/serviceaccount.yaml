{{- if .Values.serviceAccount.create -}}
{{- $name := include "fleetwright.serviceAccount" . -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "fleetwright.metadata" (dict "root" . "name" $name "annotations" .Values.serviceAccount.annotations) | nindent 2 }}
{{- end }}
