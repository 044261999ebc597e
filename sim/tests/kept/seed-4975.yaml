description: Random, from seed 4975.
seed: 4975
duration: 3h
bootTime: 10s
clockSkew: [-2s]
endsOnceSettledFor: 8m
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 1m, registrationTimeout: 4m}, disruption: {drainOnRebalance: true}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 2m, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
watchDelay: 1s
watchReplayPercent: 2
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@latest}], capacityReservationSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: other}, spec: {amiSelectorTerms: [{alias: al2023@latest}], capacityReservationSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox-interruptible}}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: 50%}, {nodes: '0', reasons: [Empty]}], consolidateAfter: 30s, consolidationPolicy: WhenEmptyOrUnderutilized}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: other}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, c5.xlarge, r5.xlarge, m5.2xlarge, m5.large]}]}}}}
  - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 300m}}}], tolerations: [{operator: Exists}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 6, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 700m, memory: 1Gi}}}], nodeSelector: {kubernetes.io/arch: amd64}, tolerations: [{key: special, operator: Exists}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {replicas: 6, selector: {matchLabels: {app: app1}}, template: {metadata: {labels: {app: app1}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 1500m, memory: 3Gi}}}]}}}}
timeline:
  - {afterWrites: 1, at: 3s, crash: {for: 5s}}
  - {at: 2m36s, fault: {kind: NewImage}}
  - {at: 2m46s, fault: {for: 5m, kind: Outage}}
  - {at: 3m36s, panic: {actor: overlays}}
  - {at: 5m24s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 2}}
  - {afterWrites: 7, at: 5m24s, optional: true, patch: {count: 1, kind: NodeClaim, name: '*', with: {metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}}}}
  - {afterWrites: 12, at: 5m25s, fault: {action: DescribeInstances, for: 2m, kind: EmptyLists}}
  - {at: 7m31s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {template: {spec: {requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [c5.xlarge, m6g.xlarge, m5.large, c5.large, g5.xlarge, m5.2xlarge, m6g.large]}]}}}}}}
  - {afterWrites: 3, at: 7m31s, fault: {kind: ReservationEnds}}
  - {at: 7m41s, staleWatch: {for: 2m, kind: NodePool}}
  - {at: 7m41s, fault: {kind: NewImage}}
  - {afterWrites: 19, at: 7m41s, panic: {actor: provisioner}}
  - {at: 7m44s, panic: {actor: index}}
  - {at: 7m51s, fault: {kind: Impaired}}
  - {at: 13m5s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 0}}
  - {afterWrites: 12, at: 13m5s, bystander: {for: 2m, kind: CopiesProviderId}, optional: true}
expect:
  - {equals: 0, measure: overlaps}
  - {equals: 0, measure: panics}
  - {atLeast: 480, measure: settledSeconds}
