apiVersion: v2
name: fleetwright
description: A Kubernetes node autoscaler for AWS that serves Karpenter's API
type: application
version: 0.1.0
appVersion: 0.1.0
# The first that lists a node's pods from its cache, and not by a scan of etcd.
# The suffix admits EKS's versions, which look like pre-releases.
kubeVersion: ">=1.31.0-0"
keywords: [autoscaler, aws, eks, karpenter]
