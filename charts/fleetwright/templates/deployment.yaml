{{- include "fleetwright.checkElection" . -}}
{{- $election := include "fleetwright.election" . | fromYaml -}}
{{- $controller := .Values.controller -}}
{{- if eq (int $controller.metrics.port) (int $controller.healthProbe.port) -}}
  {{- fail "controller.metrics.port and controller.healthProbe.port must differ" -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "fleetwright.metadata" (dict "root" .) | nindent 2 }}
spec:
  replicas: {{ ternary (min 1 .Values.replicas) (int .Values.replicas) .Values.shadow }}
  revisionHistoryLimit: {{ int .Values.revisionHistoryLimit }}
  {{- /* Without Leases, only the order of the rollout keeps an old and a new pod from acting at once. */}}
  {{- if or (not (or $election.enabled .Values.shadow)) (eq ((.Values.strategy).type | default "") "Recreate") }}
  strategy: {type: Recreate}
  {{- else }}
  strategy: {{- merge (dict "type" "RollingUpdate") (.Values.strategy | default dict) | toYaml | nindent 4 }}
  {{- end }}
  selector:
    matchLabels: {{- include "fleetwright.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "fleetwright.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "fleetwright.serviceAccount" . | quote }}
      automountServiceAccountToken: true
      enableServiceLinks: false
      {{- range $field := list "dnsConfig" "dnsPolicy" "hostNetwork" "imagePullSecrets" "initContainers" "nodeSelector" "priorityClassName" "schedulerName" "tolerations" }}
      {{- if get $.Values $field }}
      {{- pick $.Values $field | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not (kindIs "invalid" .Values.terminationGracePeriodSeconds) }}
      terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext: {{- toYaml . | nindent 8 }}
      {{- end }}
      affinity: {{- include "fleetwright.affinity" . | nindent 8 }}
      {{- with .Values.topologySpreadConstraints }}
      {{- $spreads := deepCopy . }}
      {{- include "fleetwright.selectOwnPods" (dict "root" $ "terms" $spreads) }}
      topologySpreadConstraints: {{- toYaml $spreads | nindent 8 }}
      {{- end }}
      containers:
        - name: {{ $controller.containerName | quote }}
          image: {{ include "fleetwright.image" . | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy | quote }}
          args:
            - run
            - --config
            - /etc/fleetwright/settings.yaml
            {{- if .Values.shadow }}
            - --shadow
            {{- end }}
          env: {{- include "fleetwright.env" . | nindent 12 }}
          {{- with $controller.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http-metrics, containerPort: {{ int $controller.metrics.port }}, protocol: TCP}
            - {name: http-probes, containerPort: {{ int $controller.healthProbe.port }}, protocol: TCP}
          startupProbe:
            httpGet: {path: /healthz, port: http-probes}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http-probes}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http-probes}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- with $controller.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext: {{- include "fleetwright.securityContext" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            {{- /* The whole folder, since the kubelet never updates a subPath. */}}
            - {name: fleetwright-settings, mountPath: /etc/fleetwright, readOnly: true}
            {{- with $controller.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- range $controller.sidecarContainer }}
        {{- $sidecar := deepCopy . }}
        {{- with concat (.volumeMounts | default list) ($controller.extraVolumeMounts | default list) ($controller.sidecarVolumeMounts | default list) }}
        {{- $_ := set $sidecar "volumeMounts" . }}
        {{- end }}
        {{- list $sidecar | toYaml | nindent 8 }}
        {{- end }}
      volumes:
        - name: fleetwright-settings
          configMap:
            name: {{ printf "%s-settings" (include "fleetwright.fullname" .) | quote }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
