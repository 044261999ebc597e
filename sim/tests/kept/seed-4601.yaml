description: Random, from seed 4601.
seed: 4601
duration: 3h
bootTime: 70s
endsOnceSettledFor: 8m
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
replicas: 3
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 2m, registrationTimeout: 4m}, disruption: {}, leases: {duration: 50s, pollInterval: 5s}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 2m, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
watchDelay: 1s
watchReplayPercent: 0
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: other}, spec: {amiSelectorTerms: [{alias: al2023@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: 50%}, {nodes: '0', reasons: [Empty]}], consolidateAfter: 30s, consolidationPolicy: WhenEmptyOrUnderutilized}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, spot, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [c5.4xlarge, g5.xlarge, m5.2xlarge, m6g.large, m5.large, m6g.xlarge, c5.xlarge, c5.large, r5.xlarge]}]}}}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool1}, spec: {disruption: {budgets: [{nodes: 50%}, {duration: 5m, nodes: '0', schedule: 5 * * * *}], consolidateAfter: 30s, consolidationPolicy: WhenEmptyOrUnderutilized}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]}}, weight: 10}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool2}, spec: {disruption: {budgets: [{nodes: 50%}, {nodes: '0', reasons: [Empty]}], consolidateAfter: 0s, consolidationPolicy: WhenEmptyOrUnderutilized}, limits: {cpu: 8}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, spot, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m6g.xlarge, m5.2xlarge, c5.4xlarge]}], terminationGracePeriod: 5m}}}}
  - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 50m}}}], tolerations: [{operator: Exists}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 4, selector: {matchLabels: {app: app0}}, template: {metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}, labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {limits: {nvidia.com/gpu: '1'}, requests: {cpu: 1500m, memory: 1Gi}}}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: app0}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app1}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: app1}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {replicas: 6, selector: {matchLabels: {app: app1}}, template: {metadata: {annotations: {karpenter.sh/do-not-disrupt: 5m}, labels: {app: app1}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 3Gi}}}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: app1}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}}}
timeline:
  - {afterWrites: 8, at: 0s, delete: {count: 1, kind: Node, name: '*'}, optional: true}
  - {at: 12s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 2}}
  - {afterWrites: 6, at: 12s, fault: {announced: false, count: 1, kind: Terminate}}
  - {at: 12s, cutOff: {for: 20s, replica: leader}, optional: true}
  - {afterWrites: 1, at: 12s, cutOff: {for: 2m, replica: leader}, optional: true}
  - {at: 1m58s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 4}}
  - {at: 1m58s, optional: true, stop: {for: 5s, replica: follower}}
  - {afterWrites: 9, at: 1m58s, crash: {for: 0s, replica: leader}, optional: true}
  - {at: 1m59s, optional: true, patch: {count: 1, kind: NodeClaim, name: '*', with: {metadata: {finalizers: null}}}}
  - {at: 10m11s, optional: true, patch: {count: 1, kind: EC2NodeClass, name: '*', with: {spec: {subnetSelectorTerms: [{tags: {karpenter.sh/discovery: nowhere}}]}}}}
  - {afterWrites: 3, at: 10m11s, bystander: {for: 20s, kind: CopiesLabels}, optional: true}
  - {at: 13m52s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 10}}
  - {afterWrites: 14, at: 13m53s, delete: {count: 1, force: true, kind: Node, name: '*'}, optional: true}
  - {afterWrites: 16, at: 14m2s, delete: {count: 1, force: true, kind: NodePool, name: '*'}, optional: true}
expect:
  - {equals: 0, measure: overlaps}
  - {equals: 0, measure: panics}
  - {atLeast: 480, measure: settledSeconds}
