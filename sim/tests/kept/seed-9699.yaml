description: Random, from seed 9699.
seed: 9699
duration: 3h
bootTime: 10s
endsOnceSettledFor: 8m
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
replicas: 1
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 1m, registrationTimeout: 4m}, disruption: {drainOnRebalance: true, expiryLead: 5m}, features: {capacityBuffer: true, nodeOverlay: true, staticCapacity: true}, leases: {duration: 50s, pollInterval: 5s}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 30s, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
watchDelay: 4s
watchReplayPercent: 2
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: bottlerocket@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: 100%}], consolidateAfter: 30s, consolidationPolicy: WhenEmpty}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, spot, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [c5.xlarge, m6g.xlarge, c5.large, m6g.large, m5.2xlarge, m5.large, c5.4xlarge, r5.xlarge, g5.xlarge]}]}}}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool1}, spec: {disruption: {budgets: [{nodes: 50%}, {duration: 5m, nodes: '0', schedule: 5 * * * *}], consolidateAfter: 2m, consolidationPolicy: WhenEmptyOrUnderutilized}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}], taints: [{effect: NoSchedule, key: special}], terminationGracePeriod: 5m}}, weight: 10}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 3, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '3', memory: 3Gi}}}], tolerations: [{key: special, operator: Exists}]}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app1}, spec: {maxUnavailable: 0, selector: {matchLabels: {app: app1}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {replicas: 1, selector: {matchLabels: {app: app1}}, template: {metadata: {labels: {app: app1}}, spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: app1}}, topologyKey: kubernetes.io/hostname}]}}, containers: [{image: pause, name: main, resources: {requests: {cpu: '3', memory: 256Mi}}}], tolerations: [{key: special, operator: Exists}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: app1}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app2}, spec: {replicas: 3, selector: {matchLabels: {app: app2}}, template: {metadata: {labels: {app: app2}}, spec: {containers: [{image: pause, name: main, resources: {limits: {nvidia.com/gpu: '1'}, requests: {cpu: 700m, memory: 3Gi}}}], tolerations: [{key: special, operator: Exists}]}}}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: fixed}, spec: {replicas: 1, template: {spec: {expireAfter: 30m, nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, spot, on-demand]}], startupTaints: [{effect: NoSchedule, key: example.com/starting}], terminationGracePeriod: 5m}}}}
  - {apiVersion: karpenter.sh/v1alpha1, kind: NodeOverlay, metadata: {name: savings}, spec: {priceAdjustment: -30%, requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [m6g.large]}]}}
timeline:
  - {afterWrites: 16, at: 3s, optional: true, panic: {actor: instances, replica: leader}}
  - {at: 29s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {template: {metadata: {labels: {release: '493'}}}}}}}
  - {at: 30s, cutOff: {for: 2m, replica: all}, optional: true}
  - {afterWrites: 13, at: 59s, fault: {count: 1, delay: 10s, kind: KubeletRestart, retaint: true}}
  - {at: 4m7s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 4}}
  - {at: 4m7s, fault: {for: 1m, kind: Throttle}}
  - {at: 4m17s, fault: {for: 2m, kind: ExpiredCredentials}}
  - {at: 4m26s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 1}}
  - {at: 4m26s, crash: {for: 20s, replica: all}, optional: true}
  - {at: 4m56s, fault: {action: DescribeInstances, for: 1m, kind: LostReply}}
  - {at: 12m35s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {disruption: {budgets: [{nodes: 10%}], consolidateAfter: 0s, consolidationPolicy: Balanced}}}}}
  - {at: 12m35s, optional: true, panic: {actor: claim, replica: follower}}
  - {at: 12m38s, fault: {count: 2, delay: 1m, down: 1m, kind: KubeletRestart, retaint: false}}
  - {afterWrites: 2, at: 12m45s, fault: {for: 1m, kind: NeverJoins}}
  - {at: 13m30s, optional: true, patch: {count: 1, kind: EC2NodeClass, name: '*', with: {spec: {subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox-small}}]}}}}
  - {afterWrites: 17, at: 13m30s, crash: {for: 2m, replica: follower}, optional: true}
  - {at: 14m, fault: {action: CreateFleet, for: 1m, kind: LostReply}}
expect:
  - {equals: 0, measure: overlaps}
  - {equals: 0, measure: panics}
  - {atLeast: 480, measure: settledSeconds}
