bindDelay: 3s
bootTime: 70s
description: Nodes that never report their devices stay as they are in use, and the pods that need those get others.
detachTime: 90s
duration: 4h
endsOnceSettledFor: 8m
expect: [{equals: 0, measure: overlaps}, {equals: 0, measure: panics}, {atLeast: 480, measure: settledSeconds}]
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@latest}], capacityReservationSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: '2'}], consolidateAfter: 2m, consolidationPolicy: WhenEmpty}, template: {spec: {expireAfter: 12m, nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, spot, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [g5.xlarge, m6g.large]}]}}}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool1}, spec: {disruption: {budgets: [{nodes: 50%}, {nodes: '0', reasons: [Empty]}], consolidateAfter: 2m, consolidationPolicy: WhenEmptyOrUnderutilized}, limits: {memory: 48Gi}, template: {spec: {expireAfter: 12m, nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, spot, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, c5.xlarge, g5.xlarge]}], taints: [{effect: NoSchedule, key: special}], terminationGracePeriod: 1m}}, weight: 10}}
  - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 300m}}}], tolerations: [{operator: Exists}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 5, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: app0}}, topologyKey: kubernetes.io/hostname}]}}, containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 256Mi}}}], nodeSelector: {kubernetes.io/arch: amd64}}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {replicas: 4, selector: {matchLabels: {app: app1}}, template: {metadata: {labels: {app: app1}}, spec: {containers: [{image: pause, name: main, resources: {limits: {nvidia.com/gpu: '1'}, requests: {cpu: '3', memory: 256Mi}}}], terminationGracePeriodSeconds: 2}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app2}, spec: {minAvailable: 2, selector: {matchLabels: {app: app2}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app2}, spec: {replicas: 2, selector: {matchLabels: {app: app2}}, template: {metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}, labels: {app: app2}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 1500m, memory: 1Gi}}}]}}}}
podStartTime: 5s
replicas: 2
seed: 18810
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 2m, registrationTimeout: 4m}, disruption: {drainOnRebalance: true, expiryLead: 5m}, leases: {duration: 50s, pollInterval: 5s}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 30s, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
timeline:
  - {at: 10s, fault: {delay: 5m, for: 20s, kind: SlowBoot, match: {instanceType: g5.xlarge}}}
  - {at: 8m50s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 7}}
  - {at: 8m50s, delete: {count: 1, kind: Pod, name: app*}, optional: true}
  - {at: 9m, delete: {count: 1, force: true, kind: Node, name: '*'}, optional: true}
  - {at: 9m28s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {limits: null}}}}
  - {afterWrites: 7, at: 9m38s, bystander: {for: 2m, kind: Unmanaged}, optional: true}
  - {afterWrites: 2, at: 10m28s, optional: true, patch: {count: 1, kind: NodeClaim, name: '*', with: {metadata: {finalizers: null}}}}
volumeTime: 5s
watchDelay: 0s
watchReplayPercent: 2
