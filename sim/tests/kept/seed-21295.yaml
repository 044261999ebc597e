bindDelay: 0s
description: A node with room for followers opens together with the node of a pod that would take that room.
detachTime: 90s
duration: 4h
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: bottlerocket@latest}], capacityReservationSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox-interruptible}}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}, {key: node.kubernetes.io/instance-type, operator: In, values: [g5.xlarge, r5.xlarge, c5.xlarge, m6g.large, m6g.xlarge, m5.large, c5.large, m5.2xlarge, c5.4xlarge]}]}}}}
  - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 50m}}}], tolerations: [{operator: Exists}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 700m, memory: 1Gi}}}], priority: 1000, tolerations: [{key: special, operator: Exists}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app2}, spec: {selector: {matchLabels: {app: app2}}, template: {metadata: {labels: {app: app2}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '3', memory: 256Mi}}}], terminationGracePeriodSeconds: 2}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app9}, spec: {replicas: 2, selector: {matchLabels: {app: app9}}, template: {metadata: {labels: {app: app9}}, spec: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: app0}}, topologyKey: kubernetes.io/hostname}]}}, containers: [{image: pause, name: main, resources: {requests: {cpu: 1500m, memory: 256Mi}}}], terminationGracePeriodSeconds: 2, topologySpreadConstraints: [{labelSelector: {matchLabels: {app: app9}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}}}
podStartTime: 30s
replicas: 3
seed: 21295
settings: {leases: {duration: 50s, pollInterval: 5s}}
volumeTime: 3m
watchDelay: 4s
endsOnceSettledFor: 8m
