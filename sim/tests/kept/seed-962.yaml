bindDelay: 0s
bootTime: 40s
clockSkew: [0s]
description: A spot node that is moved off a concentrated type is not replaced with the same type.
detachTime: 2s
duration: 4h
endsOnceSettledFor: 8m
expect: [{equals: 0, measure: overlaps}, {equals: 0, measure: panics}, {atLeast: 480, measure: settledSeconds}]
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: 50%}, {duration: 5m, nodes: '0', schedule: 5 * * * *}], consolidateAfter: 30s, consolidationPolicy: Balanced}, limits: {nodes: 3}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}, {key: node.kubernetes.io/instance-type, operator: In, values: [c5.4xlarge, m6g.xlarge, m5.large, c5.large, m6g.large]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1b, us-east-1a]}]}}}}
  - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 300m}}}], tolerations: [{operator: Exists}]}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app0}, spec: {maxUnavailable: 0, selector: {matchLabels: {app: app0}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 4, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '3', memory: 3Gi}}}], terminationGracePeriodSeconds: 2}}}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: fixed}, spec: {replicas: 2, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m5.large, m6g.xlarge, c5.xlarge, r5.xlarge, g5.xlarge]}], terminationGracePeriod: 1m}}}}
  - {apiVersion: v1, kind: PodTemplate, metadata: {name: spare}, template: {spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '1'}}}]}}}
  - {apiVersion: autoscaling.x-k8s.io/v1beta1, kind: CapacityBuffer, metadata: {name: spare}, spec: {podTemplateRef: {name: spare}, replicas: 2}}
podStartTime: 0s
podStopTime: 1s
seed: 962
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 1m, registrationTimeout: 4m}, disruption: {nodeRepair: true}, features: {capacityBuffer: true, nodeOverlay: true, staticCapacity: true}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 30s, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
timeline:
  - {at: 1s, bystander: {kind: Unmanaged}, optional: true}
  - {at: 10s, crash: {for: 1m}}
  - {at: 3m7s, optional: true, patch: {count: 1, kind: Deployment, name: app*, with: {spec: {template: {metadata: {labels: {release: '701'}}}}}}}
  - {afterWrites: 18, at: 3m17s, fault: {action: CreateFleet, for: 5s, kind: LostReply}}
  - {at: 4m7s, fault: {for: 20s, kind: NeverJoins, match: {instanceType: g5.xlarge}}}
  - {at: 8m26s, optional: true, patch: {count: 1, kind: NodePool, name: fixed, with: {spec: {replicas: 0}}}}
  - {at: 8m26s, bystander: {kind: OtherCluster}, optional: true}
  - {afterWrites: 5, at: 8m36s, stop: {for: 5s}}
  - {afterWrites: 2, at: 9m26s, optional: true, patch: {count: 1, kind: Node, name: '*', with: {metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}}}}
  - {at: 10m12s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {limits: null}}}}
  - {afterWrites: 14, at: 10m15s, bystander: {kind: CopiesProviderId}, optional: true}
  - {at: 13m17s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {template: {spec: {requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}, {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, m5.large, c5.xlarge, g5.xlarge, c5.4xlarge, m6g.large, m6g.xlarge, r5.xlarge, m5.2xlarge]}]}}}}}}
  - {afterWrites: 12, at: 13m17s, fault: {count: 1, kind: SpotInterruption}}
volumeTime: 1m
watchDelay: 0s
watchReplayPercent: 0
