{{- if and .Values.podDisruptionBudget.enabled (not .Values.shadow) -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "fleetwright.metadata" (dict "root" .) | nindent 2 }}
spec:
  maxUnavailable: {{ toJson .Values.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "fleetwright.selector" . | nindent 6 }}
{{- end }}
