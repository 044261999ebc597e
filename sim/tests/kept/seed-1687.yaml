bootTime: 10s
description: A move needs two nodes of a type that awaits its trial.
duration: 4h
endsOnceSettledFor: 8m
expect: [{equals: 0, measure: overlaps}, {equals: 0, measure: panics}, {atLeast: 480, measure: settledSeconds}]
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@latest}], capacityReservationSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox-interruptible}}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: '2'}], consolidateAfter: 0s, consolidationPolicy: WhenEmptyOrUnderutilized}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m6g.xlarge, r5.xlarge, m5.2xlarge, g5.xlarge]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1a, us-east-1b, us-east-1c]}]}}}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool1}, spec: {disruption: {budgets: [{nodes: 10%}], consolidateAfter: 2m, consolidationPolicy: WhenEmptyOrUnderutilized}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, c5.xlarge]}], terminationGracePeriod: 1m}}}}
  - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 300m}}}], tolerations: [{operator: Exists}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 6, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 700m, memory: 1Gi}}}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: app0}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app1}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: app1}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {replicas: 5, selector: {matchLabels: {app: app1}}, template: {metadata: {labels: {app: app1}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '3', memory: 3Gi}}}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app2}, spec: {replicas: 6, selector: {matchLabels: {app: app2}}, template: {metadata: {labels: {app: app2}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '3', memory: 256Mi}}}], nodeSelector: {karpenter.sh/capacity-type: on-demand}, tolerations: [{key: special, operator: Exists}]}}}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: fixed}, spec: {replicas: 1, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]}}}}
seed: 1687
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 2m, registrationTimeout: 4m}, disruption: {drainOnRebalance: true, expiryLead: 5m}, features: {capacityBuffer: true, nodeOverlay: true, staticCapacity: true}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 2m, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
timeline:
  - {at: 0s, flakyApi: {for: 1m, percent: 40}}
  - {afterWrites: 6, at: 10s, delete: {count: 1, force: true, kind: Node, name: '*'}, optional: true}
  - {at: 10s, stop: {for: 5m}}
  - {at: 3m29s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {template: {metadata: {labels: {release: '577'}}}}}}}
  - {at: 3m32s, fault: {for: 5s, kind: ZonalShift, match: {zone: us-east-1b}}}
  - {at: 7m45s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {template: {spec: {requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, spot, on-demand]}]}}}}}}
  - {afterWrites: 5, at: 7m45s, panic: {actor: tagger}}
  - {at: 7m55s, fault: {for: 5s, kind: UnknownTaint}}
watchDelay: 1s
watchReplayPercent: 2
