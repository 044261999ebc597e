bindDelay: 0s
bootTime: 10s
clockSkew: [2s]
description: A Node that joins while the watches hang is not given up as never having joined.
detachTime: 90s
duration: 4h
endsOnceSettledFor: 8m
expect: [{equals: 0, measure: overlaps}, {equals: 0, measure: panics}, {atLeast: 480, measure: settledSeconds}]
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: other}, spec: {amiSelectorTerms: [{alias: al2023@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: 50%}, {nodes: '0', reasons: [Underutilized]}], consolidateAfter: 0s, consolidationPolicy: WhenEmptyOrUnderutilized}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: other}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, m6g.xlarge, g5.xlarge, m5.large, m5.2xlarge, c5.4xlarge, m6g.large]}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 6, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: app0}}, topologyKey: kubernetes.io/hostname}]}}, containers: [{image: pause, name: main, resources: {limits: {nvidia.com/gpu: '1'}, requests: {cpu: 1500m, memory: 3Gi}}}], tolerations: [{key: special, operator: Exists}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: app0}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway}]}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app1}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: app1}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {replicas: 5, selector: {matchLabels: {app: app1}}, template: {metadata: {labels: {app: app1}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '3', memory: 3Gi}}}], tolerations: [{operator: Exists}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: app1}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: db}, spec: {maxUnavailable: 0, selector: {matchLabels: {app: db}}}}
  - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disk}, provisioner: ebs.csi.aws.com, volumeBindingMode: WaitForFirstConsumer}
  - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 3, selector: {matchLabels: {app: db}}, serviceName: db, template: {metadata: {labels: {app: db}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 3Gi}}}]}}, volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: disk}}]}}
  - {apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 500m}}}]}}
podStartTime: 30s
seed: 154
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 1m, registrationTimeout: 4m}, disruption: {drainOnRebalance: true}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 30s, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}, provisioner: {limits: {cpu: 8}}}
timeline:
  - {afterWrites: 1, at: 0s, staleWatch: {for: 5s, kind: PodDisruptionBudget}}
  - {afterWrites: 6, at: 0s, panic: {actor: pool}}
  - {at: 10s, cutOff: {for: 5m}}
  - {at: 10m9s, optional: true, patch: {count: 1, kind: Deployment, name: app*, with: {spec: {template: {metadata: {labels: {release: '488'}}}}}}}
  - {afterWrites: 20, at: 10m9s, optional: true, patch: {count: 1, kind: NodePool, name: '*', with: {metadata: {finalizers: null}}}}
  - {at: 12m18s, optional: true, patch: {count: 1, kind: EC2NodeClass, name: '*', with: {spec: {subnetSelectorTerms: [{tags: {karpenter.sh/discovery: nowhere}}]}}}}
  - {at: 12m21s, optional: true, patch: {count: 1, kind: NodeClaim, name: '*', with: {metadata: {finalizers: null}}}}
  - {afterWrites: 15, at: 12m28s, staleWatch: {for: 20s, kind: Pod}}
  - {at: 13m18s, flakyApi: {for: 5s, percent: 10}}
volumeTime: 1m
watchDelay: 1s
watchReplayPercent: 0
