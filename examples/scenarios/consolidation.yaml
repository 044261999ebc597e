description: A large node loses most of its pods, and is replaced with a small one, which then stays and says why.
duration: 2h
manifests:
  - ../manifests/base.yaml
  - ../manifests/web.yaml
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata: {name: default}
    spec:
      disruption: {consolidateAfter: 30s}
      template:
        spec:
          nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
          requirements:
            - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
            - {key: karpenter.k8s.aws/instance-family, operator: In, values: [m5]}
timeline:
  - {at: 0s, scale: {name: web, replicas: 30}}
  - {at: 5m, scale: {name: web, replicas: 3}}
expect:
  - {measure: pricePerHour, equals: 0.096}
  - {measure: launches, since: 5m, equals: 1}
  - {measure: longestWaitSeconds, since: 5m, atMost: 2}
  - {measure: conditions, where: {type: Retained, reason: NotCheaper}, equals: 1}
