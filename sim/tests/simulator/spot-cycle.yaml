description: Saving money in two pools undoes the spread of spot in one, and the spread costs that money again.
seed: 1713
duration: 40m
instanceTypes: [m5.large, c5.large, m6g.large, c5.xlarge, r5.xlarge, m6g.xlarge, m5.2xlarge, c5.4xlarge, g5.xlarge]
manifests:
  - apiVersion: karpenter.k8s.aws/v1
    kind: EC2NodeClass
    metadata: {name: default}
    spec:
      amiSelectorTerms: [{alias: "al2023@latest"}]
      role: sandbox-node
      securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]
      subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]
  - apiVersion: karpenter.k8s.aws/v1
    kind: EC2NodeClass
    metadata: {name: other}
    spec:
      amiSelectorTerms: [{alias: "al2023@latest"}]
      capacityReservationSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox-interruptible}}]
      role: sandbox-node
      securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]
      subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata: {name: pool0}
    spec:
      template:
        spec:
          nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
          requirements:
            - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
            - key: node.kubernetes.io/instance-type
              operator: In
              values: [c5.4xlarge, r5.xlarge, m6g.large, m5.large]
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata: {name: pool1}
    spec:
      template:
        spec:
          nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: other}
          requirements:
            - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
            - {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1c, us-east-1b, us-east-1a]}
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata: {name: pool2}
    spec:
      template:
        spec:
          nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: other}
          requirements:
            - {key: karpenter.sh/capacity-type, operator: In, values: [reserved, spot, on-demand]}
            - key: node.kubernetes.io/instance-type
              operator: In
              values: [c5.xlarge, c5.large, g5.xlarge, m6g.xlarge, c5.4xlarge, m5.large, r5.xlarge, m6g.large]
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: app0}
    spec:
      replicas: 6
      selector: {matchLabels: {app: app0}}
      template:
        metadata: {labels: {app: app0}}
        spec:
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - {labelSelector: {matchLabels: {app: app0}}, topologyKey: kubernetes.io/hostname}
          containers: [{image: pause, name: main, resources: {requests: {cpu: 1500m, memory: 3Gi}}}]
          tolerations: [{key: special, operator: Exists}]
          topologySpreadConstraints:
            - labelSelector: {matchLabels: {app: app0}}
              maxSkew: 1
              topologyKey: topology.kubernetes.io/zone
              whenUnsatisfiable: DoNotSchedule
timeline:
  - at: 8m50s
    optional: true
    patch:
      count: 1
      kind: NodePool
      name: "pool*"
      with:
        spec:
          template: {spec: {requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]}}
expect: [{measure: launches, since: 25m, equals: 0}, {measure: runningPods, equals: 6}]
