bindDelay: 3s
bootTime: 40s
description: A launch whose record could not be closed in an outage of the API server has not timed out.
detachTime: 90s
duration: 4h
endsOnceSettledFor: 8m
expect: [{equals: 0, measure: overlaps}, {equals: 0, measure: panics}, {atLeast: 480, measure: settledSeconds}]
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: bottlerocket@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: 50%}, {nodes: '0', reasons: [Underutilized]}], consolidateAfter: 2m, consolidationPolicy: WhenEmpty}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m6g.large, r5.xlarge, m6g.xlarge, m5.large, g5.xlarge, c5.large, c5.4xlarge, m5.2xlarge]}]}}, weight: 10}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool1}, spec: {disruption: {budgets: [{nodes: 100%}], consolidateAfter: 2m, consolidationPolicy: WhenEmptyOrUnderutilized}, limits: {cpu: 8}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m6g.xlarge, m5.2xlarge, c5.large, m5.large, c5.4xlarge, g5.xlarge, c5.xlarge]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1b]}], startupTaints: [{effect: NoSchedule, key: example.com/starting}]}}}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool2}, spec: {disruption: {budgets: [{nodes: '2'}], consolidateAfter: 30s, consolidationPolicy: Balanced}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m5.2xlarge, c5.large, r5.xlarge]}], startupTaints: [{effect: NoSchedule, key: example.com/starting}], taints: [{effect: NoSchedule, key: special}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 6, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 700m, memory: 256Mi}}}], priority: 1000, tolerations: [{key: special, operator: Exists}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {replicas: 5, selector: {matchLabels: {app: app1}}, template: {metadata: {labels: {app: app1}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 700m, memory: 3Gi}}}], nodeSelector: {karpenter.sh/capacity-type: on-demand}, tolerations: [{key: special, operator: Exists}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: app1}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app2}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: app2}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app2}, spec: {replicas: 5, selector: {matchLabels: {app: app2}}, template: {metadata: {labels: {app: app2}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '3', memory: 256Mi}}}], nodeSelector: {topology.kubernetes.io/zone: us-east-1b}, terminationGracePeriodSeconds: 90}}}}
  - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disk}, provisioner: rancher.io/local-path, volumeBindingMode: WaitForFirstConsumer}
  - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 2, selector: {matchLabels: {app: db}}, serviceName: db, template: {metadata: {labels: {app: db}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 1500m, memory: 1Gi}}}], priority: 1000, tolerations: [{operator: Exists}]}}, volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: disk}}]}}
podStartTime: 0s
seed: 16190
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 1m, registrationTimeout: 4m}, disruption: {}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 30s, zonalShift: true}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
timeline:
  - {afterWrites: 20, at: 0s, flakyApi: {for: 5m, percent: 100}}
  - {afterWrites: 10, at: 0s, crash: {for: 0s}}
  - {at: 3s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 4}}
  - {afterWrites: 1, at: 3s, delete: {count: 1, force: true, kind: NodeClaim, name: '*'}, optional: true}
  - {afterWrites: 2, at: 13s, fault: {action: DescribeInstances, for: 20s, kind: EmptyLists}}
  - {afterWrites: 6, at: 13s, optional: true, patch: {count: 1, kind: NodeClaim, name: '*', with: {metadata: {finalizers: null}}}}
  - {apply: [{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: bottlerocket@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}, {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: 50%}, {nodes: '0', reasons: [Underutilized]}], consolidateAfter: 2m, consolidationPolicy: WhenEmpty}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m6g.large, r5.xlarge, m6g.xlarge, m5.large, g5.xlarge, c5.large, c5.4xlarge, m5.2xlarge]}]}}, weight: 10}}, {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool1}, spec: {disruption: {budgets: [{nodes: 100%}], consolidateAfter: 2m, consolidationPolicy: WhenEmptyOrUnderutilized}, limits: {cpu: 8}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m6g.xlarge, m5.2xlarge, c5.large, m5.large, c5.4xlarge, g5.xlarge, c5.xlarge]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1b]}], startupTaints: [{effect: NoSchedule, key: example.com/starting}]}}}}, {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool2}, spec: {disruption: {budgets: [{nodes: '2'}], consolidateAfter: 30s, consolidationPolicy: Balanced}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m5.2xlarge, c5.large, r5.xlarge]}], startupTaints: [{effect: NoSchedule, key: example.com/starting}], taints: [{effect: NoSchedule, key: special}]}}}}], at: 22s}
  - {at: 22s, bystander: {for: 20s, kind: NamesOtherCluster}, optional: true}
  - {afterWrites: 11, at: 23s, bystander: {for: 20s, kind: CopiesLabels}, optional: true}
  - {at: 30s, staleWatch: {for: 5s, kind: NodeClaim}}
  - {at: 5m39s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 4}}
  - {afterWrites: 13, at: 5m39s, crash: {for: 1m}}
  - {at: 5m40s, delete: {count: 1, kind: Pod, name: app*}, optional: true}
  - {at: 6m38s, optional: true, scale: {count: 1, kind: Deployment, name: app*, replicas: 1}}
  - {afterWrites: 1, at: 6m48s, fault: {count: 1, kind: FalseNotice}}
  - {at: 9m59s, optional: true, patch: {count: 1, kind: EC2NodeClass, name: '*', with: {spec: {tags: {release: '244'}}}}}
  - {afterWrites: 19, at: 9m59s, crash: {for: 5m}}
  - {afterWrites: 14, at: 10m, cutOff: {for: 1m}}
  - {at: 10m29s, staleWatch: {for: 20s, kind: PodDisruptionBudget}}
volumeTime: 1m
watchDelay: 200ms
watchReplayPercent: 0
