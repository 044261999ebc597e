description: Random, from seed 8034.
seed: 8034
duration: 3h
bootTime: 10s
endsOnceSettledFor: 8m
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 2m, registrationTimeout: 4m}, disruption: {expiryLead: 5m, nodeRepair: true}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 2m, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
watchDelay: 200ms
watchReplayPercent: 0
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: bottlerocket@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: 10%}], consolidateAfter: 30s, consolidationPolicy: WhenEmpty}, limits: {memory: 48Gi}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}, {key: node.kubernetes.io/instance-type, operator: In, values: [c5.4xlarge, m5.large, c5.xlarge, m6g.xlarge, m5.2xlarge, c5.large, g5.xlarge, m6g.large, r5.xlarge]}], startupTaints: [{effect: NoSchedule, key: example.com/starting}], terminationGracePeriod: 5m}}}}
  - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 300m}}}], tolerations: [{operator: Exists}]}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app0}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: app0}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 5, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: app0}}, topologyKey: kubernetes.io/hostname}]}}, containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 3Gi}}}], tolerations: [{key: special, operator: Exists}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: app0}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {replicas: 6, selector: {matchLabels: {app: app1}}, template: {metadata: {labels: {app: app1}}, spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: app1}}, topologyKey: kubernetes.io/hostname}]}}, containers: [{image: pause, name: main, resources: {requests: {cpu: 700m, memory: 1Gi}}}], nodeSelector: {karpenter.sh/capacity-type: on-demand}}}}}
timeline:
  - {afterWrites: 13, at: 0s, fault: {count: 1, kind: SpotInterruption}}
  - {afterWrites: 4, at: 3s, fault: {delay: 2m, for: 5s, kind: SlowBoot, match: {zone: us-east-1c}}}
  - {at: 3m11s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 10}}
  - {at: 3m11s, delete: {count: 1, kind: NodeClaim, name: '*'}, optional: true}
  - {at: 3m14s, delete: {count: 1, kind: Node, name: '*'}, optional: true}
  - {at: 3m40s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {template: {spec: {requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, on-demand]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1c, us-east-1b]}]}}}}}}
  - {afterWrites: 19, at: 3m41s, fault: {for: 5s, kind: ZonalShift, match: {zone: us-east-1c}}}
  - {at: 3m43s, staleWatch: {for: 5s, kind: Node}}
  - {at: 4m10s, fault: {count: 1, kind: Impaired}}
  - {at: 4m40s, delete: {count: 1, kind: Pod, name: app*}, optional: true}
  - {at: 4m51s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {template: {spec: {requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1b, us-east-1c]}]}}}}}}
  - {at: 4m51s, bystander: {kind: CopiesProviderIdByAddress}, optional: true}
  - {at: 5m1s, staleWatch: {for: 5s, kind: Node}}
  - {at: 7m36s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 2}}
  - {afterWrites: 13, at: 7m39s, fault: {announced: false, count: 1, kind: Terminate}}
  - {at: 7m46s, delete: {count: 1, kind: EC2NodeClass, name: '*'}, optional: true}
expect:
  - {equals: 0, measure: overlaps}
  - {equals: 0, measure: panics}
  - {atLeast: 480, measure: settledSeconds}
