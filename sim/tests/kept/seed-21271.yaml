bindDelay: 0s
description: The pods of expired nodes do not take one replacement after another from a node that is about to expire.
detachTime: 2s
duration: 4h
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: bottlerocket@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {template: {spec: {expireAfter: 12m, nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [reserved, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m5.large, c5.large, m6g.xlarge, m6g.large, m5.2xlarge, c5.4xlarge]}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: app0}}, topologyKey: kubernetes.io/hostname}]}}, containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 256Mi}}}], preemptionPolicy: Never, priority: 1000}}}}
podStartTime: 5s
seed: 21271
timeline:
  - {at: 4m22s, optional: true, scale: {kind: Deployment, name: app*, replicas: 10}}
volumeTime: 1m
endsOnceSettledFor: 8m
