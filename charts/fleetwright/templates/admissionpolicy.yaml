{{- if and .Values.rbac.admissionPolicy (not .Values.shadow) -}}
{{- $election := include "fleetwright.election" . | fromYaml -}}
{{- $metadata := include "fleetwright.metadata" (dict "root" . "suffix" "-writes" "clusterWide" true) -}}
{{- $user := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "fleetwright.serviceAccount" .) -}}
# RBAC can limit neither a grant to one field, nor one to names that start alike.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- $metadata | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [coordination.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [leases]
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [pods/status]
  matchConditions:
    - name: is-the-controller
      expression: {{ printf "request.userInfo.username == %q" $user | quote }}
  variables:
    - {name: isLease, expression: "request.resource.resource == 'leases'"}
    - {name: new, expression: "dyn(object)"}
    - {name: old, expression: "dyn(oldObject)"}
  validations:
    - message: Fleetwright may change only its own Leases
      reason: Forbidden
      expression: >-
        !variables.isLease || request.name == {{ $election.name | quote }} ||
        request.name.startsWith('fleetwright-replica-') || request.name.startsWith('fleetwright-shard-')
    - message: Fleetwright may change only a pod's nominatedNodeName
      reason: Forbidden
      expression: >-
        variables.isLease || [['status', 'nominatedNodeName'], ['metadata', 'managedFields']].all(free,
          [[variables.new[free[0]], variables.old[free[0]]], [variables.old[free[0]], variables.new[free[0]]]].all(pair,
            pair[0].all(key, key == free[1] || (key in pair[1] && pair[0][key] == pair[1][key]))))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- $metadata | nindent 2 }}
spec:
  policyName: {{ (fromYaml $metadata).name | quote }}
  validationActions: [Deny]
{{- end }}
