bindDelay: 3s
bootTime: 70s
clockSkew: [90s, -2s]
description: A pod that tolerates every taint gets its local volume on a bystander.
detachTime: 20s
duration: 4h
endsOnceSettledFor: 8m
expect: [{equals: 0, measure: overlaps}, {equals: 0, measure: panics}, {atLeast: 480, measure: settledSeconds}]
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: 50%}, {duration: 5m, nodes: '0', schedule: 5 * * * *}], consolidateAfter: 30s, consolidationPolicy: Balanced}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m6g.large, c5.xlarge, m6g.xlarge]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1b, us-east-1a]}], startupTaints: [{effect: NoSchedule, key: example.com/starting}], terminationGracePeriod: 1m}}}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool1}, spec: {disruption: {budgets: [{nodes: '2'}], consolidateAfter: 0s, consolidationPolicy: Balanced}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}, {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, m5.2xlarge, m5.large, m6g.xlarge, r5.xlarge]}], startupTaints: [{effect: NoSchedule, key: example.com/starting}], taints: [{effect: NoSchedule, key: special}]}}, weight: 10}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool2}, spec: {disruption: {budgets: [{nodes: 50%}, {duration: 5m, nodes: '0', schedule: 5 * * * *}], consolidateAfter: 30s, consolidationPolicy: WhenEmpty}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, on-demand]}], terminationGracePeriod: 1m}}}}
  - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 50m}}}], tolerations: [{operator: Exists}]}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app0}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: app0}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 5, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: app0}}, topologyKey: kubernetes.io/hostname}]}}, containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 3Gi}}}], priority: 1000}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {replicas: 2, selector: {matchLabels: {app: app1}}, template: {metadata: {labels: {app: app1}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 3Gi}}}], tolerations: [{key: special, operator: Exists}]}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app2}, spec: {maxUnavailable: 0, selector: {matchLabels: {app: app2}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app2}, spec: {replicas: 6, selector: {matchLabels: {app: app2}}, template: {metadata: {labels: {app: app2}}, spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: app2}}, topologyKey: kubernetes.io/hostname}]}}, containers: [{image: pause, name: main, resources: {requests: {cpu: 700m, memory: 1Gi}}}], terminationGracePeriodSeconds: 2}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: db}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: db}}}}
  - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disk}, provisioner: rancher.io/local-path, volumeBindingMode: WaitForFirstConsumer}
  - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 1, selector: {matchLabels: {app: db}}, serviceName: db, template: {metadata: {labels: {app: db}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 1500m, memory: 256Mi}}}], priority: 1000, tolerations: [{operator: Exists}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: db}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}, volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: disk}}]}}
  - {apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 500m}}}]}}
podStartTime: 5s
podStopTime: 1s
replicas: 2
seed: 17359
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 1m, registrationTimeout: 4m}, disruption: {drainOnRebalance: true, expiryLead: 5m}, leases: {duration: 50s, pollInterval: 5s}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 2m, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
timeline:
  - {afterWrites: 19, at: 0s, fault: {action: DeleteLaunchTemplate, for: 1m, kind: LostReply}}
  - {afterWrites: 17, at: 0s, bystander: {kind: NamesOtherCluster}, optional: true}
  - {afterWrites: 10, at: 1s, crash: {for: 20s, replica: leader}, optional: true}
  - {at: 7m29s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {limits: {cpu: 20}}}}}
  - {at: 7m29s, fault: {action: CreateTags, for: 5m, kind: LostReply}}
  - {at: 8m14s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 10}}
  - {at: 8m14s, fault: {count: 1, kind: FalseNotice}}
volumeTime: 1m
watchDelay: 4s
watchReplayPercent: 0
