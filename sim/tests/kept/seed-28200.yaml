bindDelay: 500ms
bootTime: 70s
description: A pod that a deadline forces out takes the place of one that has been evicted and has no successor yet.
detachTime: 2s
duration: 4h
endsOnceSettledFor: 8m
expect: [{equals: 0, measure: overlaps}, {equals: 0, measure: panics}, {atLeast: 480, measure: settledSeconds}]
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: other}, spec: {amiSelectorTerms: [{alias: al2023@latest}], capacityReservationSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: 50%}, {nodes: '0', reasons: [Drifted]}], consolidateAfter: 0s, consolidationPolicy: WhenEmptyOrUnderutilized}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: other}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [c5.4xlarge, c5.large, m5.2xlarge, c5.xlarge, g5.xlarge, r5.xlarge, m5.large]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1a, us-east-1c]}], terminationGracePeriod: 1m}}, weight: 10}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool1}, spec: {disruption: {budgets: [{nodes: 100%}], consolidateAfter: 2m, consolidationPolicy: WhenEmptyOrUnderutilized}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m5.large, c5.xlarge, c5.4xlarge, m5.2xlarge, m6g.xlarge, m6g.large]}], taints: [{effect: NoSchedule, key: special}]}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app0}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: app0}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 2, selector: {matchLabels: {app: app0}}, template: {metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}, labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 700m, memory: 3Gi}}}], nodeSelector: {kubernetes.io/arch: amd64}, terminationGracePeriodSeconds: 2}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {replicas: 4, selector: {matchLabels: {app: app1}}, template: {metadata: {labels: {app: app1}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '3', memory: 3Gi}}}]}}}}
podStartTime: 30s
podStopTime: 1s
replicas: 3
seed: 28200
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 2m, registrationTimeout: 4m}, disruption: {drainOnRebalance: true}, leases: {duration: 50s, pollInterval: 5s}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 2m, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
timeline:
  - {at: 3s, fault: {kind: SpotInterruption}}
  - {at: 7s, optional: true, scale: {count: 1, kind: StatefulSet, name: db, replicas: 0}}
  - {at: 10s, staleWatch: {for: 20s, kind: Node}}
  - {at: 10s, delete: {count: 1, kind: Node, name: '*'}, optional: true}
  - {afterWrites: 5, at: 17s, delete: {count: 1, kind: Pod, name: app*}, optional: true}
  - {at: 8m55s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {template: {metadata: {labels: {release: '342'}}}}}}}
  - {at: 8m58s, fault: {delay: 30s, for: 5m, kind: SlowBoot, match: {zone: us-east-1c}}}
  - {at: 9m5s, delete: {count: 1, kind: Node, name: '*'}, optional: true}
  - {at: 10m5s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 2}}
  - {afterWrites: 11, at: 10m5s, delete: {count: 1, kind: Node, name: '*'}, optional: true}
  - {at: 10m15s, delete: {count: 1, force: true, kind: EC2NodeClass, name: '*'}, optional: true}
  - {afterWrites: 10, at: 10m15s, crash: {for: 5m, replica: follower}, optional: true}
  - {at: 11m12s, optional: true, patch: {count: 1, kind: EC2NodeClass, name: '*', with: {spec: {tags: {release: '155'}}}}}
  - {at: 11m12s, optional: true, stop: {for: 5s, replica: follower}}
volumeTime: 5s
watchDelay: 200ms
watchReplayPercent: 0
