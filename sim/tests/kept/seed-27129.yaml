bindDelay: 3s
bootTime: 40s
description: Consolidation does not send a pod into a buffer's room on a node that is about to expire.
detachTime: 20s
duration: 4h
endsOnceSettledFor: 8m
expect: [{equals: 0, measure: overlaps}, {equals: 0, measure: panics}, {atLeast: 480, measure: settledSeconds}]
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: bottlerocket@latest}], capacityReservationSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: other}, spec: {amiSelectorTerms: [{alias: al2023@latest}], capacityReservationSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: 50%}, {duration: 5m, nodes: '0', schedule: 5 * * * *}], consolidateAfter: 0s, consolidationPolicy: WhenEmptyOrUnderutilized}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: other}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [r5.xlarge, m5.2xlarge, m5.large]}], startupTaints: [{effect: NoSchedule, key: example.com/starting}]}}}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool1}, spec: {disruption: {budgets: [{nodes: 50%}, {duration: 5m, nodes: '0', schedule: 5 * * * *}], consolidateAfter: 30s, consolidationPolicy: WhenEmptyOrUnderutilized}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}], taints: [{effect: NoSchedule, key: special}], terminationGracePeriod: 5m}}}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool2}, spec: {disruption: {budgets: [{nodes: 50%}, {nodes: '0', reasons: [Drifted]}], consolidateAfter: 0s, consolidationPolicy: WhenEmptyOrUnderutilized}, limits: {cpu: 8}, template: {spec: {expireAfter: 12m, nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m5.2xlarge, c5.large, c5.xlarge, g5.xlarge, m6g.xlarge]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1c, us-east-1a, us-east-1b]}], startupTaints: [{effect: NoSchedule, key: example.com/starting}], terminationGracePeriod: 5m}}, weight: 10}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app0}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: app0}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 6, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 1500m, memory: 3Gi}}}], tolerations: [{key: special, operator: Exists}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {replicas: 2, selector: {matchLabels: {app: app1}}, template: {metadata: {labels: {app: app1}}, spec: {affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{podAffinityTerm: {labelSelector: {matchLabels: {app: app1}}, topologyKey: kubernetes.io/hostname}, weight: 100}]}}, containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 3Gi}}}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: app1}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app2}, spec: {replicas: 1, selector: {matchLabels: {app: app2}}, template: {metadata: {labels: {app: app2}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '3', memory: 3Gi}}}]}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: db}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: db}}}}
  - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disk}, provisioner: rancher.io/local-path, volumeBindingMode: WaitForFirstConsumer}
  - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 3, selector: {matchLabels: {app: db}}, serviceName: db, template: {metadata: {labels: {app: db}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '3', memory: 256Mi}}}]}}, volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: disk}}]}}
  - {apiVersion: v1, kind: PodTemplate, metadata: {name: spare}, template: {spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '1'}}}]}}}
  - {apiVersion: autoscaling.x-k8s.io/v1beta1, kind: CapacityBuffer, metadata: {name: spare}, spec: {podTemplateRef: {name: spare}, replicas: 2}}
podStartTime: 30s
replicas: 2
seed: 27129
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 2m, registrationTimeout: 4m}, disruption: {nodeRepair: true}, features: {capacityBuffer: true, nodeOverlay: true, staticCapacity: true}, leases: {duration: 50s, pollInterval: 5s}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 2m, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
timeline:
  - {afterWrites: 13, at: 1s, crash: {for: 5m, replica: all}, optional: true}
  - {afterWrites: 3, at: 10s, fault: {action: CreateFleet, for: 5s, kind: LostReply}}
  - {afterWrites: 14, at: 30s, flakyApi: {for: 2m, percent: 40}}
  - {at: 2m40s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 0}}
  - {afterWrites: 7, at: 2m43s, bystander: {for: 2m, kind: NamesOtherCluster}, optional: true}
  - {at: 2m47s, optional: true, patch: {count: 1, kind: NodePool, name: fixed, with: {spec: {replicas: 3}}}}
  - {afterWrites: 4, at: 2m47s, fault: {code: InternalError, for: 5s, kind: LaunchError}}
  - {at: 2m50s, staleWatch: {for: 5s, kind: NodePool}}
volumeTime: 3m
watchDelay: 4s
watchReplayPercent: 2
