{{- /* Not empty if the cluster has the CRD `name`, and it is not this release's. */ -}}
{{- define "fleetwright.isForeignCrd" -}}
{{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" .name -}}
  {{- $marks := .metadata.annotations | default dict -}}
  {{- $owner := list (get $marks "meta.helm.sh/release-namespace") (get $marks "meta.helm.sh/release-name") -}}
  {{- if not (deepEqual $owner (list $.root.Release.Namespace $.root.Release.Name)) }}true{{ end -}}
{{- end -}}
{{- end -}}

{{- $mode := toString .Values.crds.install -}}
{{- if and .Values.shadow (eq $mode "auto") -}}
  {{- $mode = "false" -}}
{{- end -}}
{{- /* Whoever owns the NodePool's may add the others later, and must not find them taken. */ -}}
{{- if and (eq $mode "auto") (include "fleetwright.isForeignCrd" (dict "root" . "name" "nodepools.karpenter.sh")) -}}
  {{- $mode = "false" -}}
{{- end -}}
{{- if ne $mode "false" -}}
{{- /* Deleting a CRD deletes its objects, and deleting a NodeClaim ends its node. */ -}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "kustomize.toolkit.fluxcd.io/prune" "disabled" -}}
{{- $own := get (.Values.crds.annotations | default dict) "argocd.argoproj.io/sync-options" -}}
{{- $_ := set $keep "argocd.argoproj.io/sync-options" (list "Prune=false" "Delete=false" $own | compact | join ",") -}}
{{- $annotations := merge $keep (.Values.crds.annotations | default dict) -}}
{{- range .Files.Get "files/crds.yaml" | splitList "\n---\n" -}}
{{- $crd := fromYaml . -}}
{{- $args := dict "root" $ "name" $crd.metadata.name "clusterWide" true "annotations" (merge dict $annotations ($crd.metadata.annotations | default dict)) -}}
{{- if or (eq $mode "true") (not (include "fleetwright.isForeignCrd" $args)) }}
---
{{ set $crd "metadata" (include "fleetwright.metadata" $args | fromYaml) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
