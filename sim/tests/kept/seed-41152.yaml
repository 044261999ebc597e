aws:
  fleetTime: 25s
  forgetsAfter: 3m
  listingDelay: 5s
  profileDelay: 45s
  repeatedFleet: Whole
  shutdownTime: 30s
  spotChoice: Any
  templateDelay: 2s
bindDelay: 500ms
bootTime: 70s
description: After a move has lost one of its new nodes, consolidation does not keep buying the others in vain.
detachTime: 20s
duration: 4h
endsOnceSettledFor: 8m
expect: []
instanceTypes:
- m5.large
- c5.large
- m6g.large
- c5.xlarge
- r5.xlarge
- m6g.xlarge
- m5.2xlarge
- c5.4xlarge
- g5.xlarge
manifests:
- apiVersion: karpenter.k8s.aws/v1
  kind: EC2NodeClass
  metadata:
    name: default
  spec:
    amiSelectorTerms:
    - alias: bottlerocket@latest
    role: sandbox-node
    securityGroupSelectorTerms:
    - tags:
        karpenter.sh/discovery: sandbox
    subnetSelectorTerms:
    - tags:
        karpenter.sh/discovery: sandbox
- apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata:
    name: pool0
  spec:
    disruption:
      budgets:
      - nodes: 100%
      consolidateAfter: 30s
      consolidationPolicy: WhenEmptyOrUnderutilized
    template:
      spec:
        nodeClassRef:
          group: karpenter.k8s.aws
          kind: EC2NodeClass
          name: default
        requirements:
        - key: karpenter.sh/capacity-type
          operator: In
          values:
          - reserved
          - on-demand
        - key: node.kubernetes.io/instance-type
          operator: In
          values:
          - m6g.large
          - m6g.xlarge
          - m5.2xlarge
          - c5.large
- apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata:
    name: pool1
  spec:
    template:
      spec:
        nodeClassRef:
          group: karpenter.k8s.aws
          kind: EC2NodeClass
          name: default
        requirements:
        - key: karpenter.sh/capacity-type
          operator: In
          values:
          - on-demand
        - key: node.kubernetes.io/instance-type
          operator: In
          values:
          - c5.large
          - c5.xlarge
          - r5.xlarge
          - m6g.large
          - m6g.xlarge
        - key: topology.kubernetes.io/zone
          operator: In
          values:
          - us-east-1b
          - us-east-1a
- apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata:
    name: pool2
  spec:
    disruption:
      budgets:
      - nodes: 100%
      consolidateAfter: 0s
      consolidationPolicy: WhenEmpty
    template:
      spec:
        nodeClassRef:
          group: karpenter.k8s.aws
          kind: EC2NodeClass
          name: default
        requirements:
        - key: karpenter.sh/capacity-type
          operator: In
          values:
          - spot
          - on-demand
        - key: node.kubernetes.io/instance-type
          operator: In
          values:
          - m5.2xlarge
          - g5.xlarge
          - m6g.xlarge
          - c5.xlarge
          - c5.4xlarge
          - c5.large
          - r5.xlarge
          - m5.large
          - m6g.large
        - key: topology.kubernetes.io/zone
          operator: In
          values:
          - us-east-1a
- apiVersion: apps/v1
  kind: DaemonSet
  metadata:
    name: agent
  spec:
    selector:
      matchLabels:
        app: agent
    template:
      metadata:
        labels:
          app: agent
      spec:
        containers:
        - image: pause
          name: main
          resources:
            requests:
              cpu: 300m
        tolerations:
        - operator: Exists
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: app0
  spec:
    replicas: 5
    selector:
      matchLabels:
        app: app0
    template:
      metadata:
        labels:
          app: app0
      spec:
        affinity:
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
            - labelSelector:
                matchLabels:
                  app: app0
              topologyKey: kubernetes.io/hostname
        containers:
        - image: pause
          name: main
          resources:
            requests:
              cpu: 700m
              memory: 256Mi
        priority: 1000
        tolerations:
        - key: special
          operator: Exists
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: app1
  spec:
    selector:
      matchLabels:
        app: app1
    template:
      metadata:
        labels:
          app: app1
      spec:
        containers:
        - image: pause
          name: main
          resources:
            requests:
              cpu: 1500m
              memory: 3Gi
        tolerations:
        - key: special
          operator: Exists
        topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app: app1
          maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: app2
  spec:
    replicas: 6
    selector:
      matchLabels:
        app: app2
    template:
      metadata:
        labels:
          app: app2
      spec:
        affinity:
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
            - labelSelector:
                matchLabels:
                  app: app2
              topologyKey: kubernetes.io/hostname
        containers:
        - image: pause
          name: main
          resources:
            requests:
              cpu: "3"
              memory: 1Gi
podStartTime: 5s
podStopTime: 1s
seed: 41152
timeline:
- afterWrites: 15
  at: 3s
  delete:
    count: 1
    kind: NodeClaim
    name: "*"
  optional: true
- at: 4m
  optional: true
  scale:
    count: 1
    kind: Deployment
    name: app*
    replicas: 10
- at: 4m
  optional: true
  patch:
    count: 1
    kind: NodeClaim
    name: "*"
    with:
      metadata:
        finalizers: null
- at: 5m43s
  optional: true
  patch:
    count: 1
    kind: EC2NodeClass
    name: "*"
    with:
      spec:
        subnetSelectorTerms:
        - tags:
            karpenter.sh/discovery: sandbox-small
- afterWrites: 1
  at: 10m32s
  fault:
    announced: false
    delay: 2m
    kind: Maintenance
- afterWrites: 1
  at: 10m35s
  crash:
    for: 0s
- afterWrites: 13
  at: 11m2s
  bystander:
    for: 2m
    kind: CopiesProviderId
  optional: true
volumeTime: 1m
watchReplayPercent: 0
