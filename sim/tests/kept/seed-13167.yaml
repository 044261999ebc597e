bootTime: 70s
clockSkew: [20s, -2s]
description: A replica with a slow clock reads a spot notice, and one with a fast clock drains the node.
duration: 4h
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: other}, spec: {amiSelectorTerms: [{alias: bottlerocket@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool1}, spec: {template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: other}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m5.large, c5.4xlarge, r5.xlarge, m6g.large, m6g.xlarge, g5.xlarge, c5.large, m5.2xlarge, c5.xlarge]}, {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1c]}]}}}}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app9}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: app9}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app9}, spec: {replicas: 2, selector: {matchLabels: {app: app9}}, template: {metadata: {labels: {app: app9}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 1Gi}}}], tolerations: [{key: special, operator: Exists}]}}}}
replicas: 2
seed: 13167
settings: {leases: {duration: 50s, pollInterval: 5s}}
timeline:
  - {at: 10m39s, fault: {kind: SpotInterruption}}
watchDelay: 4s
endsOnceSettledFor: 8m
