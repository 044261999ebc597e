bindDelay: 3s
description: A partner gets its node while the only pool for its follower has yet to try again after a fault.
detachTime: 20s
duration: 4h
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@latest}], capacityReservationSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}, {key: node.kubernetes.io/instance-type, operator: In, values: [g5.xlarge, r5.xlarge, c5.xlarge, m5.large, c5.large, m6g.large, m6g.xlarge, m5.2xlarge]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1b, us-east-1c, us-east-1a]}], terminationGracePeriod: 5m}}}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool1}, spec: {template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m6g.xlarge, m5.large, c5.xlarge, m6g.large, c5.large, g5.xlarge, r5.xlarge, c5.4xlarge, m5.2xlarge]}], taints: [{effect: NoSchedule, key: special}]}}}}
  - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 300m}}}]}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app0}, spec: {minAvailable: 2, selector: {matchLabels: {app: app0}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 2, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '3', memory: 256Mi}}}], tolerations: [{key: special, operator: Exists}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {selector: {matchLabels: {app: app1}}, template: {metadata: {labels: {app: app1}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '3', memory: 1Gi}}}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app2}, spec: {selector: {matchLabels: {app: app2}}, template: {metadata: {labels: {app: app2}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 3Gi}}}], priority: 1000, tolerations: [{key: special, operator: Exists}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app9}, spec: {replicas: 2, selector: {matchLabels: {app: app9}}, template: {metadata: {labels: {app: app9}}, spec: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: app0}}, topologyKey: kubernetes.io/hostname}]}, podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: app9}}, topologyKey: kubernetes.io/hostname}]}}, containers: [{image: pause, name: main, resources: {requests: {cpu: 1500m, memory: 256Mi}}}], terminationGracePeriodSeconds: 2}}}}
podStartTime: 5s
seed: 26929
settings: {claim: {initializationTimeout: 4m, notReadyGrace: 2m, registrationTimeout: 4m}, pool: {longestBackoff: 1m, rememberSurprisesFor: 4m}}
timeline:
  - {at: 5m58s, fault: {code: UnauthorizedOperation, for: 5m, kind: LaunchError}}
  - {at: 6m58s, delete: {count: 1, kind: Node, name: '*'}, optional: true}
volumeTime: 3m
watchDelay: 4s
endsOnceSettledFor: 8m
