description: Random, from seed 4979.
seed: 4979
duration: 3h
bootTime: 40s
clockSkew: [-90s]
endsOnceSettledFor: 8m
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 2m, registrationTimeout: 4m}, disruption: {nodeRepair: true}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 2m, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
watchDelay: 200ms
watchReplayPercent: 0
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: other}, spec: {amiSelectorTerms: [{alias: al2023@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: 10%}], consolidateAfter: 30s, consolidationPolicy: WhenEmptyOrUnderutilized}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [r5.xlarge, m6g.xlarge, c5.large]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1c, us-east-1b]}], startupTaints: [{effect: NoSchedule, key: example.com/starting}], terminationGracePeriod: 5m}}, weight: 10}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool1}, spec: {disruption: {budgets: [{nodes: '2'}], consolidateAfter: 0s, consolidationPolicy: Balanced}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: other}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, m5.2xlarge, m6g.large, r5.xlarge, c5.xlarge, g5.xlarge, m5.large, c5.4xlarge, m6g.xlarge]}]}}, weight: 10}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool2}, spec: {disruption: {budgets: [{nodes: 100%}], consolidateAfter: 2m, consolidationPolicy: WhenEmptyOrUnderutilized}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, on-demand]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1b]}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 6, selector: {matchLabels: {app: app0}}, template: {metadata: {annotations: {karpenter.sh/do-not-disrupt: 5m}, labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 1500m, memory: 256Mi}}}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {replicas: 1, selector: {matchLabels: {app: app1}}, template: {metadata: {labels: {app: app1}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '3', memory: 1Gi}}}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app2}, spec: {replicas: 6, selector: {matchLabels: {app: app2}}, template: {metadata: {labels: {app: app2}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 256Mi}}}]}}}}
  - {apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 500m}}}]}}
timeline:
  - {at: 1s, bystander: {for: 2m, kind: CopiesProviderId}, optional: true}
  - {afterWrites: 17, at: 30s, fault: {delay: 2m, for: 2m, kind: SlowBoot}}
  - {at: 1m, fault: {action: CreateFleet, for: 5s, kind: Denied}}
  - {apply: [{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}, {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: other}, spec: {amiSelectorTerms: [{alias: al2023@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}, {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: 10%}], consolidateAfter: 30s, consolidationPolicy: WhenEmptyOrUnderutilized}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [r5.xlarge, m6g.xlarge, c5.large]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1c, us-east-1b]}], startupTaints: [{effect: NoSchedule, key: example.com/starting}], terminationGracePeriod: 5m}}, weight: 10}}, {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool1}, spec: {disruption: {budgets: [{nodes: '2'}], consolidateAfter: 0s, consolidationPolicy: Balanced}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: other}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, m5.2xlarge, m6g.large, r5.xlarge, c5.xlarge, g5.xlarge, m5.large, c5.4xlarge, m6g.xlarge]}]}}, weight: 10}}, {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool2}, spec: {disruption: {budgets: [{nodes: 100%}], consolidateAfter: 2m, consolidationPolicy: WhenEmptyOrUnderutilized}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, on-demand]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1b]}]}}}}], at: 8m35s}
  - {afterWrites: 7, at: 8m35s, delete: {count: 1, force: true, kind: EC2NodeClass, name: '*'}, optional: true}
  - {at: 8m35s, panic: {actor: instances}}
  - {at: 9m17s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {limits: null}}}}
  - {afterWrites: 1, at: 9m20s, fault: {for: 5m, kind: UnknownTaint}}
  - {afterWrites: 1, at: 9m20s, crash: {for: 0s}}
  - {at: 11m, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 7}}
  - {afterWrites: 3, at: 11m3s, panic: {actor: index}}
  - {at: 11m30s, fault: {code: UnauthorizedOperation, for: 1m, kind: LaunchError, match: {zone: us-east-1c}}}
  - {at: 11m32s, optional: true, patch: {count: 1, kind: Deployment, name: app*, with: {spec: {template: {metadata: {labels: {release: '10'}}}}}}}
  - {at: 11m32s, staleWatch: {for: 1m, kind: NodeClaim}}
expect:
  - {equals: 0, measure: overlaps}
  - {equals: 0, measure: panics}
  - {atLeast: 480, measure: settledSeconds}
