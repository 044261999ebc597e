bindDelay: 0s
description: Pods that cannot be steered keep off the room of followers that are tried before their partners.
detachTime: 20s
duration: 4h
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: bottlerocket@latest}], role: sandbox-node, securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}], subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]}}
  - {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool0}, spec: {disruption: {consolidateAfter: 0s, consolidationPolicy: Balanced}, template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app0}, spec: {replicas: 2, selector: {matchLabels: {app: app0}}, template: {metadata: {labels: {app: app0}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: 250m, memory: 256Mi}}}], nodeSelector: {karpenter.sh/capacity-type: on-demand}, terminationGracePeriodSeconds: 2, tolerations: [{key: special, operator: Exists}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app2}, spec: {replicas: 6, selector: {matchLabels: {app: app2}}, template: {metadata: {labels: {app: app2}}, spec: {containers: [{image: pause, name: main, resources: {requests: {cpu: '3', memory: 1Gi}}}], tolerations: [{key: special, operator: Exists}], topologySpreadConstraints: [{labelSelector: {matchLabels: {app: app2}}, maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app9}, spec: {replicas: 4, selector: {matchLabels: {app: app9}}, template: {metadata: {labels: {app: app9}}, spec: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: app0}}, topologyKey: kubernetes.io/hostname}]}}, containers: [{image: pause, name: main, resources: {requests: {cpu: 700m, memory: 3Gi}}}], priority: 1000, tolerations: [{key: special, operator: Exists}]}}}}
podStartTime: 5s
seed: 24419
volumeTime: 1m
endsOnceSettledFor: 8m
