{{- $election := include "fleetwright.election" . | fromYaml -}}
{{- if and $election.enabled .Values.leaderElection.flowSchema -}}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {{- include "fleetwright.metadata" (dict "root" . "suffix" "-leases" "clusterWide" true) | nindent 2 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  # After the built-in schemas for elections, which cover neither list nor patch, and before those for service accounts.
  matchingPrecedence: 250
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: {{ include "fleetwright.serviceAccount" . | quote }}
            namespace: {{ .Release.Namespace | quote }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [{{ $election.namespace | quote }}]
          verbs: ["*"]
{{- end }}
