description: Random, from seed 4099.
seed: 4099
duration: 3h
bootTime: 10s
endsOnceSettledFor: 8m
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 1m, registrationTimeout: 4m}, disruption: {drainOnRebalance: true, nodeRepair: true}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 2m, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
watchDelay: 4s
watchReplayPercent: 2
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: other}, spec: {amiSelectorTerms: [{alias: al2023@latest}], capacityReservationSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: 50%}, {duration: 5m, nodes: '0', schedule: 5 * * * *}], consolidateAfter: 0s, consolidationPolicy: WhenEmptyOrUnderutilized}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: other}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, spot, on-demand]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1c, us-east-1b]}], terminationGracePeriod: 1m}}}}
  - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 50m}}}], tolerations: [{operator: Exists}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 6, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 1500m, memory: 3Gi}}}], tolerations: [{key: special, operator: Exists}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: app0}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {replicas: 2, selector: {matchLabels: {app: app1}}, template: {metadata: {labels: {app: app1}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 700m, memory: 256Mi}}}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: app1}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}}}
timeline:
  - {afterWrites: 16, at: 0s, fault: {action: CreateFleet, for: 5s, kind: LostReply}}
  - {afterWrites: 11, at: 3s, optional: true, patch: {count: 1, kind: NodeClaim, name: '*', with: {metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}}}}
  - {apply: [{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}, {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: other}, spec: {amiSelectorTerms: [{alias: al2023@latest}], capacityReservationSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}, {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: 50%}, {duration: 5m, nodes: '0', schedule: 5 * * * *}], consolidateAfter: 0s, consolidationPolicy: WhenEmptyOrUnderutilized}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: other}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, spot, on-demand]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1c, us-east-1b]}], terminationGracePeriod: 1m}}}}], at: 1m45s}
  - {afterWrites: 8, at: 2m45s, bystander: {for: 20s, kind: CopiesLabels}, optional: true}
  - {at: 10m17s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 2}}
  - {at: 10m17s, fault: {count: 1, delay: 1m, down: 1m, kind: KubeletRestart, retaint: false}}
  - {afterWrites: 18, at: 10m47s, stop: {for: 20s}}
  - {at: 12m42s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 7}}
  - {at: 12m42s, delete: {count: 1, kind: NodeClaim, name: '*'}, optional: true}
  - {at: 12m42s, delete: {count: 1, kind: NodeClaim, name: '*'}, optional: true}
  - {at: 13m5s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {template: {metadata: {labels: {release: '762'}}}}}}}
  - {afterWrites: 19, at: 13m6s, crash: {for: 0s}}
expect:
  - {equals: 0, measure: overlaps}
  - {equals: 0, measure: panics}
  - {atLeast: 480, measure: settledSeconds}
