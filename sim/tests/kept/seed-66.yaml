bootTime: 10s
clockSkew: [-90s, 90s]
description: A PodDisruptionBudget closes and opens between two ticks, while the replicas' clocks are three minutes apart.
duration: 4h
expect: []
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: other}, spec: {amiSelectorTerms: [{alias: bottlerocket@latest}], capacityReservationSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {budgets: [{nodes: 50%}, {duration: 5m, nodes: '0', schedule: 5 * * * *}], consolidateAfter: 2m, consolidationPolicy: WhenEmpty}, limits: {cpu: 20}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: other}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, spot, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [c5.xlarge, m5.2xlarge, g5.xlarge, m5.large, r5.xlarge, m6g.large, c5.4xlarge, m6g.xlarge]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1b, us-east-1c]}], startupTaints: [{effect: NoSchedule, key: example.com/starting}]}}}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool1}, spec: {template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1b]}], taints: [{effect: NoSchedule, key: special}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 2, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {limits: {nvidia.com/gpu: '1'}, requests: {cpu: 1500m, memory: 3Gi}}}]}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app1}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: app1}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {replicas: 6, selector: {matchLabels: {app: app1}}, template: {metadata: {labels: {app: app1}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 1500m, memory: 256Mi}}}], tolerations: [{key: special, operator: Exists}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app9}, spec: {replicas: 4, selector: {matchLabels: {app: app9}}, template: {metadata: {labels: {app: app9}}, spec: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: app0}}, topologyKey: kubernetes.io/hostname}]}, podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: app9}}, topologyKey: kubernetes.io/hostname}]}}, containers: [{image: pause, name: main, resources: {requests: {cpu: 1500m, memory: 256Mi}}}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: app9}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}}}
replicas: 2
seed: 66
settings: {leases: {duration: 50s, pollInterval: 5s}, offerings: {avoidInterruptedFor: 2m, rememberSizesFor: 4m, unavailableFor: 2m, zonalShift: true}}
timeline:
  - {afterWrites: 19, at: 0s, fault: {kind: SpotInterruption}}
  - {afterWrites: 2, at: 1m, fault: {for: 1m, kind: ExpiredCredentials}}
  - {at: 4m41s, optional: true, patch: {count: 1, kind: EC2NodeClass, name: '*', with: {spec: {tags: {release: '144'}}}}}
  - {at: 8m13s, optional: true, patch: {count: 1, kind: NodePool, name: pool*, with: {spec: {template: {metadata: {labels: {release: '598'}}}}}}}
endsOnceSettledFor: 8m
