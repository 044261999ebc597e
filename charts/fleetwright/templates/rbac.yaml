{{- /* A role and its binding, up to the role's rules. Takes what fleetwright.metadata takes. */ -}}
{{- define "fleetwright.boundRole" -}}
{{- $kind := ternary "ClusterRole" "Role" (hasKey . "clusterWide") -}}
{{- $metadata := include "fleetwright.metadata" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ (fromYaml $metadata).name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "fleetwright.serviceAccount" .root | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- $metadata | nindent 2 }}
{{- end -}}

{{- include "fleetwright.boundRole" (dict "root" . "suffix" "-read" "clusterWide" true) }}
# The gated kinds are always here, since a gate can be turned on while the controller runs.
# An empty list is checked with `get`.
rules:
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims, nodeoverlays, nodepools]
    verbs: [get, list, watch]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [limitranges, namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get, list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes, storageclasses, volumeattachments]
    verbs: [get, list, watch]
  # What a CapacityBuffer can refer to.
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [get]
---
{{ include "fleetwright.boundRole" (dict "root" . "suffix" "-dns" "namespace" "kube-system") }}
# Its address goes into the nodes' user data.
rules:
  - apiGroups: [""]
    resources: [services]
    resourceNames: [kube-dns]
    verbs: [get]
{{- if not .Values.shadow }}
---
{{ include "fleetwright.boundRole" (dict "root" . "suffix" "-write" "clusterWide" true) }}
rules:
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [create, patch, delete]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims/status, nodeoverlays/status, nodepools, nodepools/status]
    verbs: [patch]
  # Where admission checks owner references, one that blocks its owner's deletion takes this.
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims/finalizers, nodepools/finalizers]
    verbs: [update]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses, ec2nodeclasses/status]
    verbs: [patch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch, delete]
  - apiGroups: [""]
    resources: [events, pods/eviction]
    verbs: [create]
  # To nominate pods to their nodes. The admission policy allows no more.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # For pods that outstay a drain's deadline, or whose instance is gone.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  {{- if .Values.rbac.dryRunPods }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  {{- end }}
  {{- with .Values.additionalClusterRoleRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
{{- $election := include "fleetwright.election" . | fromYaml }}
{{- if $election.enabled }}
---
{{ include "fleetwright.boundRole" (dict "root" . "suffix" "-leases" "namespace" $election.namespace) }}
# Each replica's own Lease has a random name, so only the admission policy can limit this by name.
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, create, patch, delete]
{{- end }}
