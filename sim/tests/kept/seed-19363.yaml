bindDelay: 0s
description: A follower with a spread over zones gets room beside a partner that may run in one zone only.
detachTime: 20s
duration: 4h
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, spot, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [r5.xlarge, m6g.xlarge, m5.large, g5.xlarge, c5.large, c5.4xlarge, c5.xlarge, m6g.large, m5.2xlarge]}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 700m, memory: 3Gi}}}], nodeSelector: {topology.kubernetes.io/zone: us-east-1b}}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app9}, spec: {selector: {matchLabels: {app: app9}}, template: {metadata: {labels: {app: app9}}, spec: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: app0}}, topologyKey: kubernetes.io/hostname}]}, podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{podAffinityTerm: {labelSelector: {matchLabels: {app: app9}}, topologyKey: kubernetes.io/hostname}}]}}, containers: [{image: pause, name: main, resources: {requests: {cpu: '3', memory: 1Gi}}}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: app9}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}}}
podStartTime: 5s
podStopTime: 1s
seed: 19363
volumeTime: 5s
endsOnceSettledFor: 8m
