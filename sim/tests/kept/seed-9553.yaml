description: Random, from seed 9553.
seed: 9553
duration: 3h
bootTime: 70s
endsOnceSettledFor: 8m
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
replicas: 1
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 1m, registrationTimeout: 4m}, disruption: {drainOnRebalance: true}, leases: {duration: 50s, pollInterval: 5s}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 30s, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
watchDelay: 200ms
watchReplayPercent: 2
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: bottlerocket@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: 50%}, {nodes: '0', reasons: [Empty]}], consolidateAfter: 2m, consolidationPolicy: WhenEmptyOrUnderutilized}, limits: {cpu: 8}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}, {key: node.kubernetes.io/instance-type, operator: In, values: [g5.xlarge, c5.large, m6g.large, m5.2xlarge, c5.4xlarge, c5.xlarge]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1a, us-east-1c, us-east-1b]}], terminationGracePeriod: 1m}}, weight: 10}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 3, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 3Gi}}}], tolerations: [{key: special, operator: Exists}]}}}}
timeline:
  - {afterWrites: 5, at: 1m, fault: {for: 2m, kind: NoCapacity}}
  - {at: 9m22s, optional: true, patch: {count: 1, kind: EC2NodeClass, name: '*', with: {spec: {subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}}}
  - {afterWrites: 17, at: 9m22s, cutOff: {for: 5m, replica: leader}, optional: true}
  - {at: 9m22s, optional: true, panic: {actor: launcher, replica: leader}}
  - {at: 11m24s, fault: {kind: NewImage}}
  - {at: 11m54s, delete: {count: 1, force: true, kind: NodeClaim, name: '*'}, optional: true}
expect:
  - {equals: 0, measure: overlaps}
  - {equals: 0, measure: panics}
  - {atLeast: 480, measure: settledSeconds}
