description: Random, from seed 4735.
seed: 4735
duration: 3h
bootTime: 10s
endsOnceSettledFor: 8m
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 1m, registrationTimeout: 4m}, disruption: {drainOnRebalance: true}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 30s, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
watchDelay: 1s
watchReplayPercent: 0
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: bottlerocket@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: other}, spec: {amiSelectorTerms: [{alias: bottlerocket@latest}], capacityReservationSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: 50%}, {nodes: '0', reasons: [Empty]}], consolidateAfter: 30s, consolidationPolicy: Balanced}, template: {spec: {expireAfter: 30m, nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: other}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, on-demand]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1b, us-east-1c]}], startupTaints: [{effect: NoSchedule, key: example.com/starting}]}}, weight: 10}}
  - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 300m}}}], tolerations: [{operator: Exists}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 2, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {limits: {nvidia.com/gpu: '1'}, requests: {cpu: 1500m, memory: 256Mi}}}], tolerations: [{key: special, operator: Exists}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: app0}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {replicas: 3, selector: {matchLabels: {app: app1}}, template: {metadata: {labels: {app: app1}}, spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: app1}}, topologyKey: kubernetes.io/hostname}]}}, containers: [{image: pause, name: main, resources: {limits: {nvidia.com/gpu: '1'}, requests: {cpu: 700m, memory: 1Gi}}}], tolerations: [{key: special, operator: Exists}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app2}, spec: {replicas: 4, selector: {matchLabels: {app: app2}}, template: {metadata: {labels: {app: app2}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '3', memory: 1Gi}}}], nodeSelector: {karpenter.sh/capacity-type: on-demand}, tolerations: [{key: special, operator: Exists}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: app2}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}}}
timeline:
  - {afterWrites: 17, at: 0s, bystander: {for: 1m, kind: CopiesLabels}, optional: true}
  - {at: 3m23s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {template: {spec: {requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, r5.xlarge, m6g.xlarge, c5.xlarge, m5.large, c5.4xlarge]}]}}}}}}
  - {afterWrites: 8, at: 3m24s, fault: {kind: Clear}}
  - {apply: [{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: bottlerocket@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}, {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: other}, spec: {amiSelectorTerms: [{alias: bottlerocket@latest}], capacityReservationSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}, {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: 50%}, {nodes: '0', reasons: [Empty]}], consolidateAfter: 30s, consolidationPolicy: Balanced}, template: {spec: {expireAfter: 30m, nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: other}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, on-demand]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1b, us-east-1c]}], startupTaints: [{effect: NoSchedule, key: example.com/starting}]}}, weight: 10}}], at: 3m57s}
  - {at: 3m58s, stop: {for: 5m}}
  - {afterWrites: 13, at: 4m27s, stop: {for: 0s}}
  - {at: 13m45s, fault: {kind: NewImage}}
  - {afterWrites: 8, at: 13m45s, fault: {for: 1m, kind: UnknownDaemon, match: {instanceType: m6g.large}, percent: 60}}
  - {afterWrites: 16, at: 13m48s, bystander: {for: 1m, kind: NamesOtherCluster}, optional: true}
expect:
  - {equals: 0, measure: overlaps}
  - {equals: 0, measure: panics}
  - {atLeast: 480, measure: settledSeconds}
