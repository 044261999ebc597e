# A values file for Karpenter's chart is valid here. The notes after an install list what in it has no effect.

image:
  # Required. A chart that the release workflow has packaged names its own.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  digest: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# One leads, and all share the work on NodeClaims.
replicas: 2

# Only report what would be done: one replica, with read-only RBAC, and no Leases or alert rules. CRDs only with
# crds.install: true.
shadow: false

# The AWS region. Default: the one that EKS puts in the pod's environment along with its role.
region: ""

# The settings file, with a section for each kind of actor. A change reaches the pods without a restart.
config: {}
#   provisioner: {batchIdle: 2s}
#   pool:
#     spot: {maxTypeShare: 20%}

# Each of these that is given becomes an environment variable, which beats `config` and restarts the pods when it changes.
settings:
  # Required.
  clusterName: ""
  # How nodes reach the cluster. Default: asked of EKS.
  clusterEndpoint: ""
  clusterCABundle: ""
  # The name of the SQS queue with EC2's notices.
  interruptionQueue: ""
  # Karpenter's names for keys of `config`. They have no defaults here, as those would override it:
  #   amiRefreshInterval, batchIdleDuration, batchMaxDuration, disableClusterStateObservability, disableDryRun,
  #   enableZonalShift, isolatedVPC, minValuesPolicy, preferencePolicy, reservedENIs, subnetRefreshInterval,
  #   vmMemoryOverheadPercent
  # The same goes for the gates capacityBuffer, nodeOverlay, nodeRepair, reservedCapacity, spotToSpotConsolidation
  # and staticCapacity.
  featureGates: {}
# Beats config.log.level in the same way.
logLevel: ""

otlp:
  # The collector's URL. Without one, no trace is exported.
  endpoint: ""
  # http/protobuf (the default), http/json or grpc.
  protocol: ""
  # gzip, or empty for none.
  compression: ""
  # Headers that anyone who can read the Deployment may see.
  headers: {}
  # In place of those, a Secret's key that holds NAME=VALUE,... For example {name: collector, key: headers}.
  headersSecret: {}
  # Such as parentbased_traceidratio, with 0.1. Default: every trace.
  sampler: ""
  samplerArg: ""
  serviceName: ""
  resourceAttributes: {}

leaderElection:
  # False runs one replica with no Leases. Nothing then keeps it from acting at the same time as Karpenter.
  enabled: true
  # Karpenter's own Lease, so that only one of the two acts.
  name: karpenter-leader-election
  # Where all the Leases are, which must be where Karpenter has its own. Default: the release's namespace.
  namespace: ""
  # Refuse to install or upgrade while a Lease of that name is in another namespace.
  checkNamespace: true
  # Give calls about Leases the API server's priority level for elections, so that a burst of work cannot starve them.
  flowSchema: true

crds:
  # auto: install and upgrade them, unless the cluster has them from elsewhere. That takes a look at the cluster, so
  # say true or false to a tool that uses `helm template`. No uninstall removes them.
  install: auto
  annotations: {}

rbac:
  # Narrow the grants on Leases to Fleetwright's own, and that on pods/status to nominations.
  admissionPolicy: true
  # Grant `create` on pods, for dry runs that show what webhooks add to a daemon's requests before any pod of it runs.
  # RBAC cannot limit that to dry runs, and who can create any pod can use any ServiceAccount.
  dryRunPods: false
# Not granted in shadow mode.
additionalClusterRoleRules: []

serviceAccount:
  create: true
  # Default: the release's full name.
  name: ""
  # IRSA needs eks.amazonaws.com/role-arn here. Pod Identity needs nothing.
  annotations: {}

controller:
  containerName: controller
  resources:
    requests: {cpu: 250m, memory: 512Mi}
  # A variable here replaces the chart's of the same name, and the chart's can refer to it as $(NAME).
  env: []
  envFrom: []
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    readOnlyRootFilesystem: true
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL]}
  extraVolumeMounts: []
  # Further containers. Each gets extraVolumeMounts and sidecarVolumeMounts besides its own mounts.
  sidecarContainer: []
  sidecarVolumeMounts: []
  metrics: {port: 8080}
  healthProbe: {port: 8081}

# Keep off every node of a NodePool, whatever `affinity` says: a controller there could retire the node under itself.
avoidOwnNodes: true
nodeSelector: {kubernetes.io/os: linux}
# A pod term or a spread without a labelSelector is about this release's pods.
affinity:
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
topologySpreadConstraints:
  - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
priorityClassName: system-cluster-critical
schedulerName: ""

strategy:
  # An old pod may go first, as there may be no node for a further one.
  rollingUpdate: {maxSurge: 1, maxUnavailable: 1}
revisionHistoryLimit: 10
terminationGracePeriodSeconds: 30
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

podLabels: {}
podAnnotations: {}
podSecurityContext:
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
hostNetwork: false
# Use Default if the cluster's DNS runs on nodes that this controller has yet to launch.
dnsPolicy: ClusterFirst
dnsConfig: {}
extraVolumes: []
# initContainers: []

service:
  annotations: {}
# This and prometheusRule need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  additionalLabels: {}
  relabelings: []
  metricRelabelings: []
  # Further fields of the endpoint, such as interval.
  endpointConfig: {}
  # Zero is no limit.
  sampleLimit: 0
prometheusRule:
  enabled: false
  additionalLabels: {}
# A ConfigMap for Grafana's sidecar to find.
dashboard:
  enabled: false
  # Default: the release's.
  namespace: ""
  labels: {grafana_dashboard: "1"}
  annotations: {}

nameOverride: ""
fullnameOverride: ""
# For every object of the release.
additionalLabels: {}
additionalAnnotations: {}
