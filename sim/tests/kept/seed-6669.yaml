description: Random, from seed 6669.
seed: 6669
duration: 3h
bootTime: 40s
endsOnceSettledFor: 8m
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
replicas: 1
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 1m, registrationTimeout: 4m}, disruption: {drainOnRebalance: true}, features: {capacityBuffer: true, nodeOverlay: true, staticCapacity: true}, leases: {duration: 50s, pollInterval: 5s}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 2m, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
watchDelay: 4s
watchReplayPercent: 2
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: bottlerocket@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: '2'}], consolidateAfter: 2m, consolidationPolicy: WhenEmptyOrUnderutilized}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m6g.large, m5.large, c5.xlarge, c5.4xlarge, g5.xlarge, m5.2xlarge, c5.large, r5.xlarge, m6g.xlarge]}], startupTaints: [{effect: NoSchedule, key: example.com/starting}]}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app0}, spec: {minAvailable: 2, selector: {matchLabels: {app: app0}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 5, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 700m, memory: 256Mi}}}], tolerations: [{key: special, operator: Exists}]}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app1}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: app1}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {replicas: 4, selector: {matchLabels: {app: app1}}, template: {metadata: {labels: {app: app1}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 256Mi}}}], tolerations: [{key: special, operator: Exists}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app2}, spec: {replicas: 3, selector: {matchLabels: {app: app2}}, template: {metadata: {labels: {app: app2}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 1500m, memory: 256Mi}}}]}}}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: fixed}, spec: {replicas: 2, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m6g.large, m5.large, g5.xlarge, c5.large]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1c, us-east-1a, us-east-1b]}]}}}}
  - {apiVersion: v1, kind: PodTemplate, metadata: {name: spare}, template: {spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '1'}}}]}}}
  - {apiVersion: autoscaling.x-k8s.io/v1beta1, kind: CapacityBuffer, metadata: {name: spare}, spec: {podTemplateRef: {name: spare}, replicas: 2}}
timeline:
  - {afterWrites: 3, at: 0s, staleWatch: {for: 20s, kind: EC2NodeClass}}
  - {afterWrites: 3, at: 1s, optional: true, panic: {actor: index, replica: follower}}
  - {at: 1s, fault: {count: 2, kind: RebalanceAdvice}}
  - {at: 1m32s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 0}}
  - {afterWrites: 4, at: 1m35s, delete: {count: 1, force: true, kind: NodeClaim, name: '*'}, optional: true}
  - {afterWrites: 7, at: 1m42s, fault: {action: CreateFleet, for: 20s, kind: Denied}}
  - {at: 12m40s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 7}}
  - {afterWrites: 4, at: 12m40s, optional: true, patch: {count: 1, kind: NodeClaim, name: '*', with: {metadata: {finalizers: null}}}}
  - {afterWrites: 13, at: 13m10s, delete: {count: 1, force: true, kind: Node, name: '*'}, optional: true}
  - {afterWrites: 18, at: 13m10s, crash: {for: 2m, replica: follower}, optional: true}
expect:
  - {equals: 0, measure: overlaps}
  - {equals: 0, measure: panics}
  - {atLeast: 480, measure: settledSeconds}
