bindDelay: 3s
bootTime: 40s
clockSkew: [-90s]
description: The instance of a claim that was removed during its launch does not count against the limits.
detachTime: 2s
duration: 4h
endsOnceSettledFor: 8m
expect: [{equals: 0, measure: overlaps}, {equals: 0, measure: panics}, {atLeast: 480, measure: settledSeconds}]
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@latest}], capacityReservationSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox-interruptible}}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: other}, spec: {amiSelectorTerms: [{alias: al2023@latest}], capacityReservationSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: '2'}], consolidateAfter: 0s, consolidationPolicy: WhenEmptyOrUnderutilized}, limits: {cpu: 20}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: other}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [c5.4xlarge, m6g.xlarge, m5.large, c5.large, c5.xlarge, m6g.large, r5.xlarge, g5.xlarge]}]}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app0}, spec: {minAvailable: 2, selector: {matchLabels: {app: app0}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 3, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 700m, memory: 1Gi}}}], nodeSelector: {topology.kubernetes.io/zone: us-east-1b}, preemptionPolicy: Never, tolerations: [{operator: Exists}]}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app1}, spec: {minAvailable: 2, selector: {matchLabels: {app: app1}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {replicas: 4, selector: {matchLabels: {app: app1}}, template: {metadata: {labels: {app: app1}}, spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: app1}}, topologyKey: kubernetes.io/hostname}]}}, containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 1Gi}}}], terminationGracePeriodSeconds: 90, tolerations: [{key: special, operator: Exists}]}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app2}, spec: {minAvailable: 2, selector: {matchLabels: {app: app2}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app2}, spec: {replicas: 6, selector: {matchLabels: {app: app2}}, template: {metadata: {labels: {app: app2}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '3', memory: 1Gi}}}], terminationGracePeriodSeconds: 90, tolerations: [{key: special, operator: Exists}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: app2}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway}]}}}}
podStartTime: 5s
seed: 16777
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 1m, registrationTimeout: 4m}, disruption: {}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 30s, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
timeline:
  - {afterWrites: 19, at: 0s, delete: {count: 1, force: true, kind: NodeClaim, name: '*'}, optional: true}
  - {afterWrites: 19, at: 0s, optional: true, patch: {count: 1, kind: EC2NodeClass, name: '*', with: {metadata: {finalizers: null}}}}
  - {at: 8m20s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 1}}
  - {afterWrites: 12, at: 8m20s, optional: true, patch: {count: 1, kind: NodePool, name: '*', with: {metadata: {finalizers: null}}}}
  - {at: 8m30s, crash: {for: 20s}}
  - {at: 9m20s, fault: {for: 2m, kind: NeverJoins, match: {instanceType: m5.2xlarge}}}
  - {at: 12m30s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 2}}
  - {afterWrites: 8, at: 12m31s, fault: {count: 1, kind: SpotInterruption}}
  - {at: 12m31s, crash: {for: 0s}}
volumeTime: 3m
watchDelay: 200ms
watchReplayPercent: 0
