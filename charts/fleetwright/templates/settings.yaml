apiVersion: v1
kind: ConfigMap
metadata: {{- include "fleetwright.metadata" (dict "root" . "suffix" "-settings") | nindent 2 }}
data:
  settings.yaml: | {{- .Values.config | default dict | toYaml | nindent 4 }}
