apiVersion: v1
kind: Service
metadata: {{- include "fleetwright.metadata" (dict "root" . "annotations" .Values.service.annotations) | nindent 2 }}
spec:
  selector: {{- include "fleetwright.selector" . | nindent 4 }}
  ports:
    - {name: http-metrics, port: {{ int .Values.controller.metrics.port }}, targetPort: http-metrics, protocol: TCP}
{{- if .Values.serviceMonitor.enabled }}
{{- $monitor := .Values.serviceMonitor }}
{{- $endpoint := merge (dict "port" "http-metrics" "path" "/metrics") ($monitor.endpointConfig | default dict) }}
{{- range $field, $rules := pick $monitor "relabelings" "metricRelabelings" }}
  {{- if $rules }}{{ $_ := set $endpoint $field $rules }}{{ end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "fleetwright.metadata" (dict "root" . "labels" $monitor.additionalLabels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "fleetwright.selector" . | nindent 6 }}
  endpoints: {{- list $endpoint | toYaml | nindent 4 }}
  {{- with $monitor.sampleLimit }}
  sampleLimit: {{ int . }}
  {{- end }}
{{- end }}
{{- /* The rules are about a controller that is in charge. */}}
{{- if and .Values.prometheusRule.enabled (not .Values.shadow) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "fleetwright.metadata" (dict "root" . "labels" .Values.prometheusRule.additionalLabels) | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "fleetwright.metadata" (merge (dict "root" . "suffix" "-dashboard") (pick .Values.dashboard "namespace" "labels" "annotations")) | nindent 2 }}
data:
  fleetwright.json: | {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
