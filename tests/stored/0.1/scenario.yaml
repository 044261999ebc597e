version: 1
description: The fields and actions of a scenario that is written by hand.
seed: 7
start: 2026-03-01T00:00:00Z
duration: 20m
replicas: 2
bootTime: 30s
watchDelay: 100ms
watchReplayPercent: 1
settings: {claim: {launchTimeout: 20s}}
manifests:
  - apiVersion: karpenter.k8s.aws/v1
    kind: EC2NodeClass
    metadata: {name: default}
    spec:
      role: sandbox-node
      amiSelectorTerms: [{alias: al2023@latest}]
      subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]
      securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata: {name: default}
    spec:
      template:
        spec:
          nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
          requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}]
timeline:
  - {at: 0s, fault: {kind: NoCapacity, match: {zone: us-east-1a}, for: 2m}}
  - at: 10s
    apply:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          replicas: 1
          selector: {matchLabels: {app: web}}
          template:
            metadata: {labels: {app: web}}
            spec: {containers: [{name: main, image: pause, resources: {requests: {cpu: 1500m}}}]}
  - {at: 3m, crash: {replica: leader, for: 10s}}
  - {at: 4m, stop: {replica: follower, for: 10s}}
  - {at: 5m, cutOff: {replica: all, for: 30s}}
  - {at: 8m, scale: {kind: Deployment, namespace: default, name: "w*", replicas: 3}}
  - {at: 12m, expect: [{measure: runningPods, where: {app: web}, equals: 3}]}
  - {at: 13m, delete: {kind: Deployment, name: web}}
expect:
  - {measure: launches, since: 8m, atLeast: 2}
  - {measure: instances, atMost: 0}
