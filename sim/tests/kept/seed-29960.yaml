bindDelay: 500ms
bootTime: 40s
clockSkew: [-90s, 2s]
description: A buffer gets the room that an expired node of another pool leaves under the limit for all pools.
detachTime: 2s
duration: 4h
endsOnceSettledFor: 8m
expect: [{equals: 0, measure: overlaps}, {equals: 0, measure: panics}, {atLeast: 480, measure: settledSeconds}]
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@latest}], capacityReservationSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: other}, spec: {amiSelectorTerms: [{alias: al2023@latest}], capacityReservationSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: '2'}], consolidateAfter: 2m, consolidationPolicy: WhenEmptyOrUnderutilized}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: other}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m6g.large, g5.xlarge]}]}}}}
  - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 300m}}}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 2, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 256Mi}}}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {replicas: 1, selector: {matchLabels: {app: app1}}, template: {metadata: {labels: {app: app1}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 3Gi}}}]}}}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: fixed}, spec: {replicas: 2, template: {spec: {expireAfter: 30m, nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [c5.xlarge, m5.large, c5.large, c5.4xlarge]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1c]}]}}}}
  - {apiVersion: v1, kind: PodTemplate, metadata: {name: spare}, template: {spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '1'}}}]}}}
  - {apiVersion: autoscaling.x-k8s.io/v1beta1, kind: CapacityBuffer, metadata: {name: spare}, spec: {podTemplateRef: {name: spare}, replicas: 2}}
podStartTime: 30s
replicas: 2
seed: 29960
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 1m, registrationTimeout: 4m}, disruption: {expiryLead: 5m}, features: {capacityBuffer: true, nodeOverlay: true, staticCapacity: true}, leases: {duration: 50s, pollInterval: 5s}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 30s, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}, provisioner: {limits: {cpu: 8}}}
timeline:
  - {afterWrites: 10, at: 0s, optional: true, patch: {count: 1, kind: EC2NodeClass, name: '*', with: {metadata: {finalizers: null}}}}
  - {at: 45s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 1}}
  - {afterWrites: 5, at: 45s, fault: {for: 5m, kind: ZonalShift, match: {zone: us-east-1c}}}
  - {at: 7m56s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {template: {metadata: {labels: {release: '872'}}}}}}}
  - {afterWrites: 19, at: 8m26s, optional: true, panic: {actor: claim, replica: leader}}
  - {at: 13m32s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 10}}
  - {afterWrites: 3, at: 13m35s, delete: {count: 1, kind: Node, name: '*'}, optional: true}
volumeTime: 1m
watchDelay: 0s
watchReplayPercent: 2
