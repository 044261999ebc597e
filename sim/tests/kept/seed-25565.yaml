bindDelay: 0s
description: A node loses its claim while it is being drained, and gets another just before a launch under a limit.
detachTime: 90s
duration: 4h
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: other}, spec: {amiSelectorTerms: [{alias: bottlerocket@latest}], capacityReservationSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: other}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}, {key: node.kubernetes.io/instance-type, operator: In, values: [m6g.xlarge, r5.xlarge, g5.xlarge]}]}}}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool2}, spec: {template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: other}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [r5.xlarge, g5.xlarge, c5.xlarge, m5.large, m6g.xlarge, c5.4xlarge, m6g.large]}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 5, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 3Gi}}}], terminationGracePeriodSeconds: 90, tolerations: [{key: special, operator: Exists}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app1}, spec: {selector: {matchLabels: {app: app1}}, template: {metadata: {labels: {app: app1}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 256Mi}}}], nodeSelector: {karpenter.sh/capacity-type: on-demand}}}}}
podStartTime: 30s
replicas: 2
seed: 25565
settings: {provisioner: {limits: {nodes: 3}}}
timeline:
  - {at: 4m14s, optional: true, scale: {kind: Deployment, name: app*, replicas: 10}}
  - {at: 4m14s, crash: {for: 0s, replica: leader}, optional: true}
  - {at: 4m24s, optional: true, patch: {kind: NodeClaim, name: '*', with: {metadata: {finalizers: null}}}}
volumeTime: 5s
watchDelay: 4s
endsOnceSettledFor: 8m
