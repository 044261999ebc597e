{{/*
The election that the pods will hold, as YAML: `enabled`, `name` and `namespace`. Karpenter's chart has no values for
these, so its users set them in controller.env, and RBAC and the checks must follow that too.
*/}}
{{- define "fleetwright.election" -}}
{{- $given := dict -}}
{{- range .Values.controller.env -}}
  {{- if has .name (list "DISABLE_LEADER_ELECTION" "LEADER_ELECTION_NAME" "LEADER_ELECTION_NAMESPACE") -}}
    {{- if or (not .value) (contains "$(" .value) -}}
      {{- fail (printf "controller.env: the chart must know %s, so give it a literal value or use the values under leaderElection" .name) -}}
    {{- end -}}
    {{- $_ := set $given .name .value -}}
  {{- end -}}
{{- end -}}
{{- $values := .Values.leaderElection -}}
{{- $disabled := $given.DISABLE_LEADER_ELECTION | default (not $values.enabled) | toString | lower -}}
enabled: {{ and (not .Values.shadow) (has $disabled (list "false" "f" "0" "no" "n" "off")) }}
name: {{ $given.LEADER_ELECTION_NAME | default $values.name | quote }}
namespace: {{ $given.LEADER_ELECTION_NAMESPACE | default $values.namespace | default .Release.Namespace | quote }}
{{- end -}}

{{/* Fails where two controllers could act at once. */}}
{{- define "fleetwright.checkElection" -}}
{{- $election := include "fleetwright.election" . | fromYaml -}}
{{- if and (not $election.enabled) (not .Values.shadow) (gt (int .Values.replicas) 1) -}}
  {{- fail (printf "leader election is off, so each of the %d replicas would launch nodes for the same pods: set replicas to 1, or turn it on" (int .Values.replicas)) -}}
{{- end -}}
{{- /* Scaling to zero is the way out of trouble, so nothing stands in its way. */ -}}
{{- if and $election.enabled .Values.leaderElection.checkNamespace (gt (int .Values.replicas) 0) -}}
  {{- range (lookup "coordination.k8s.io/v1" "Lease" "" "").items -}}
    {{- if and (eq .metadata.name $election.name) (ne .metadata.namespace $election.namespace) -}}
      {{- fail (printf "the Lease %[1]s is in the namespace %[2]s, and this release would use one in %[3]s, so it could act at the same time as that Lease's holder. Set leaderElection.namespace=%[2]s. If nothing uses that Lease any more, delete it or set leaderElection.checkNamespace=false" $election.name .metadata.namespace $election.namespace) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}
