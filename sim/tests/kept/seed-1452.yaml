bindDelay: 500ms
bootTime: 40s
description: A claim is deleted as its Node joins, and a pod that tolerates every taint is bound at once.
detachTime: 20s
duration: 4h
endsOnceSettledFor: 8m
expect: [{equals: 0, measure: overlaps}, {equals: 0, measure: panics}, {atLeast: 480, measure: settledSeconds}]
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: bottlerocket@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: 10%}], consolidateAfter: 30s, consolidationPolicy: WhenEmpty}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m5.large, c5.large, c5.xlarge]}]}}}}
  - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 50m}}}], tolerations: [{operator: Exists}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 6, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{podAffinityTerm: {labelSelector: {matchLabels: {app: app0}}, topologyKey: kubernetes.io/hostname}, weight: 100}]}}, containers: [{image: pause, name: main, resources: {requests: {cpu: '3', memory: 256Mi}}}], tolerations: [{key: special, operator: Exists}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {replicas: 1, selector: {matchLabels: {app: app1}}, template: {metadata: {labels: {app: app1}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 3Gi}}}]}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app2}, spec: {maxUnavailable: 0, selector: {matchLabels: {app: app2}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app2}, spec: {replicas: 2, selector: {matchLabels: {app: app2}}, template: {metadata: {labels: {app: app2}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 1500m, memory: 1Gi}}}], terminationGracePeriodSeconds: 2, tolerations: [{operator: Exists}]}}}}
podStartTime: 5s
seed: 1452
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 1m, registrationTimeout: 4m}, disruption: {nodeRepair: true}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 30s, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
timeline:
  - {afterWrites: 15, at: 10s, delete: {count: 1, kind: NodeClaim, name: '*'}, optional: true}
  - {at: 15s, optional: true, scale: {count: 1, kind: StatefulSet, name: db, replicas: 0}}
  - {at: 15s, fault: {count: 1, kind: SpotInterruption}}
  - {afterWrites: 11, at: 25s, fault: {action: GetParameter, for: 2m, kind: Denied}}
  - {at: 30s, fault: {action: CreateFleet, for: 5m, kind: Denied}}
  - {afterWrites: 7, at: 1m15s, optional: true, patch: {count: 1, kind: NodeClaim, name: '*', with: {metadata: {finalizers: null}}}}
  - {at: 12m4s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 10}}
  - {at: 12m4s, flakyApi: {for: 5s, percent: 40}}
  - {at: 12m5s, throttledLists: {for: 20s, percent: 95}}
volumeTime: 3m
watchDelay: 1s
watchReplayPercent: 2
