{{/* The container's environment. A value that was not given sets no variable, since that would override `config`. */}}
{{- define "fleetwright.env" -}}
{{- $settings := .Values.settings -}}
{{- $otlp := .Values.otlp -}}
{{- $election := include "fleetwright.election" . | fromYaml -}}

{{- $gates := list -}}
{{- range $gate, $on := $settings.featureGates | default dict -}}
  {{- if not (kindIs "invalid" $on) -}}
    {{- $gates = append $gates (printf "%s=%v" (title $gate) $on) -}}
  {{- end -}}
{{- end -}}
{{- $headers := list -}}
{{- range $name, $value := $otlp.headers -}}
  {{- $headers = append $headers (printf "%s=%s" $name (urlquery $value | replace "+" "%20")) -}}
{{- end -}}
{{- $attributes := list -}}
{{- range $name, $value := $otlp.resourceAttributes -}}
  {{- $attributes = append $attributes (printf "%s=%s" $name $value) -}}
{{- end -}}

{{- $literals := dict
  "AMI_REFRESH_INTERVAL" $settings.amiRefreshInterval
  "AWS_REGION" .Values.region
  "BATCH_IDLE_DURATION" $settings.batchIdleDuration
  "BATCH_MAX_DURATION" $settings.batchMaxDuration
  "CLUSTER_CA_BUNDLE" $settings.clusterCABundle
  "CLUSTER_ENDPOINT" $settings.clusterEndpoint
  "CLUSTER_NAME" (required "settings.clusterName is required: the name of the EKS cluster" $settings.clusterName)
  "DISABLE_CLUSTER_STATE_OBSERVABILITY" $settings.disableClusterStateObservability
  "DISABLE_DRY_RUN" $settings.disableDryRun
  "ENABLE_ZONAL_SHIFT" $settings.enableZonalShift
  "FEATURE_GATES" (join "," $gates)
  "HEALTH_PROBE_PORT" .Values.controller.healthProbe.port
  "INTERRUPTION_QUEUE" $settings.interruptionQueue
  "ISOLATED_VPC" $settings.isolatedVPC
  "LOG_LEVEL" .Values.logLevel
  "METRICS_PORT" .Values.controller.metrics.port
  "MIN_VALUES_POLICY" $settings.minValuesPolicy
  "OTEL_EXPORTER_OTLP_COMPRESSION" $otlp.compression
  "OTEL_EXPORTER_OTLP_ENDPOINT" $otlp.endpoint
  "OTEL_EXPORTER_OTLP_HEADERS" (join "," $headers)
  "OTEL_EXPORTER_OTLP_PROTOCOL" $otlp.protocol
  "OTEL_RESOURCE_ATTRIBUTES" (join "," $attributes)
  "OTEL_SERVICE_NAME" $otlp.serviceName
  "OTEL_TRACES_SAMPLER" $otlp.sampler
  "OTEL_TRACES_SAMPLER_ARG" $otlp.samplerArg
  "PREFERENCE_POLICY" $settings.preferencePolicy
  "RESERVED_ENIS" $settings.reservedENIs
  "SUBNET_REFRESH_INTERVAL" $settings.subnetRefreshInterval
  "VM_MEMORY_OVERHEAD_PERCENT" $settings.vmMemoryOverheadPercent
-}}
{{- if $election.enabled -}}
  {{- $_ := set $literals "LEADER_ELECTION_NAME" $election.name -}}
  {{- $_ = set $literals "LEADER_ELECTION_NAMESPACE" $election.namespace -}}
{{- else if not .Values.shadow -}}
  {{- $_ := set $literals "DISABLE_LEADER_ELECTION" true -}}
{{- end -}}

{{- /* On the host's network, the runtime's HOSTNAME would be the node's. */ -}}
{{- $own := dict "HOSTNAME" (dict "valueFrom" (dict "fieldRef" (dict "fieldPath" "metadata.name"))) -}}
{{- range $name, $value := $literals -}}
  {{- /* False and zero count as given. */ -}}
  {{- if and (not (kindIs "invalid" $value)) (toString $value) -}}
    {{- $_ := set $own $name (dict "value" (toString $value)) -}}
  {{- end -}}
{{- end -}}
{{- with $otlp.headersSecret -}}
  {{- if $headers -}}
    {{- fail "otlp.headers and otlp.headersSecret set the same variable: put all the headers in the Secret" -}}
  {{- end -}}
  {{- $_ := set $own "OTEL_EXPORTER_OTLP_HEADERS" (dict "valueFrom" (dict "secretKeyRef" .)) -}}
{{- end -}}

{{- $env := .Values.controller.env | default list -}}
{{- range $env -}}
  {{- $_ := unset $own .name -}}
{{- end -}}
{{- range $name, $source := $own -}}
  {{- $env = append $env (set $source "name" $name) -}}
{{- end -}}
{{- toYaml $env -}}
{{- end -}}

{{/* Points each of `terms` that selects no pods at the release's. Changes them in place. */}}
{{- define "fleetwright.selectOwnPods" -}}
{{- $selector := dict "matchLabels" (include "fleetwright.selector" .root | fromYaml) -}}
{{- range .terms -}}
  {{- $term := .podAffinityTerm | default . -}}
  {{- if not (hasKey $term "labelSelector") -}}
    {{- $_ := set $term "labelSelector" $selector -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- define "fleetwright.affinity" -}}
{{- $affinity := .Values.affinity | default dict | deepCopy -}}
{{- range $kind := pick $affinity "podAffinity" "podAntiAffinity" -}}
  {{- range $terms := $kind -}}
    {{- include "fleetwright.selectOwnPods" (dict "root" $ "terms" $terms) -}}
  {{- end -}}
{{- end -}}
{{- if .Values.avoidOwnNodes -}}
  {{- $unmanaged := dict "key" "karpenter.sh/nodepool" "operator" "DoesNotExist" -}}
  {{- $nodes := $affinity.nodeAffinity | default dict -}}
  {{- $terms := ($nodes.requiredDuringSchedulingIgnoredDuringExecution).nodeSelectorTerms | default (list dict) -}}
  {{- /* Terms are alternatives, so each needs it. */ -}}
  {{- range $terms -}}
    {{- $_ := set . "matchExpressions" (append (.matchExpressions | default list) $unmanaged | uniq) -}}
  {{- end -}}
  {{- $_ := set $nodes "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" $terms) -}}
  {{- $_ = set $affinity "nodeAffinity" $nodes -}}
{{- end -}}
{{- toYaml $affinity -}}
{{- end -}}

{{/* Without the empty profiles that Karpenter's values have, which the API server refuses. */}}
{{- define "fleetwright.securityContext" -}}
{{- $context := dict -}}
{{- range $key, $value := .Values.controller.securityContext -}}
  {{- if or $value (not (kindIs "map" $value)) -}}
    {{- $_ := set $context $key $value -}}
  {{- end -}}
{{- end -}}
{{- toYaml $context -}}
{{- end -}}
