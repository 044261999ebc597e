description: Random, from seed 5347.
seed: 5347
duration: 3h
bootTime: 10s
endsOnceSettledFor: 8m
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 2m, registrationTimeout: 4m}, disruption: {}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 30s, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
watchDelay: 4s
watchReplayPercent: 20
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: '2'}], consolidateAfter: 0s, consolidationPolicy: WhenEmpty}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, m6g.xlarge, g5.xlarge, r5.xlarge, m6g.large, c5.xlarge]}], startupTaints: [{effect: NoSchedule, key: example.com/starting}], terminationGracePeriod: 1m}}}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool1}, spec: {disruption: {budgets: [{nodes: 100%}], consolidateAfter: 2m, consolidationPolicy: WhenEmptyOrUnderutilized}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, spot, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [r5.xlarge, m5.large, g5.xlarge, c5.4xlarge, m5.2xlarge]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1b, us-east-1c]}], startupTaints: [{effect: NoSchedule, key: example.com/starting}]}}, weight: 10}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 1, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '3', memory: 3Gi}}}], tolerations: [{key: special, operator: Exists}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: app0}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}}}
timeline:
  - {at: 0s, optional: true, patch: {count: 1, kind: Node, name: '*', with: {spec: {unschedulable: true}}}}
  - {at: 0s, delete: {count: 1, kind: NodeClaim, name: '*'}, optional: true}
  - {at: 9s, fault: {kind: NewImage}}
  - {at: 9s, stop: {for: 5s}}
  - {afterWrites: 10, at: 19s, staleWatch: {for: 2m, kind: Pod}}
  - {at: 2m34s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {limits: {memory: 48Gi}}}}}
  - {at: 2m34s, delete: {count: 1, kind: Node, name: '*'}, optional: true}
  - {afterWrites: 2, at: 2m34s, fault: {for: 5s, kind: ZonalShift, match: {zone: us-east-1c}}}
  - {at: 2m34s, flakyApi: {for: 20s, percent: 40}}
  - {at: 3m2s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {limits: {memory: 48Gi}}}}}
  - {afterWrites: 9, at: 3m3s, fault: {kind: Impaired}}
  - {at: 3m33s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {template: {spec: {requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [g5.xlarge, m6g.large, m5.large, c5.4xlarge, m6g.xlarge, c5.large, m5.2xlarge, r5.xlarge, c5.xlarge]}]}}}}}}
  - {at: 3m33s, fault: {kind: Clear}}
  - {at: 4m3s, panic: {actor: events}}
  - {afterWrites: 20, at: 4m33s, fault: {delay: 30s, for: 2m, kind: SlowBoot, match: {instanceType: c5.xlarge}}}
  - {at: 5m26s, optional: true, patch: {count: 1, kind: Deployment, name: app*, with: {spec: {template: {metadata: {labels: {release: '175'}}}}}}}
  - {afterWrites: 18, at: 5m26s, fault: {kind: Clear}}
  - {afterWrites: 8, at: 5m26s, optional: true, patch: {count: 1, kind: NodeClaim, name: '*', with: {metadata: {finalizers: null}}}}
expect:
  - {equals: 0, measure: overlaps}
  - {equals: 0, measure: panics}
  - {atLeast: 480, measure: settledSeconds}
