aws:
  fleetTime: 1s
  forgetsAfter: 3m
  listingDelay: 1s
  profileDelay: 0s
  repeatedFleet: Empty
  shutdownTime: 2s
  spotChoice: Cheapest
bindDelay: 500ms
description: A pod that reaches its node before the claim knows of that node is not counted as waiting.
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
    - alias: al2023@latest
    capacityReservationSelectorTerms:
    - tags:
        karpenter.sh/discovery: sandbox-interruptible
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
        - key: node.kubernetes.io/instance-type
          operator: In
          values:
          - g5.xlarge
          - m6g.large
          - r5.xlarge
          - c5.xlarge
          - m6g.xlarge
          - c5.4xlarge
          - m5.large
          - c5.large
          - m5.2xlarge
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
            limits:
              nvidia.com/gpu: "1"
            requests:
              cpu: 1500m
              memory: 256Mi
        preemptionPolicy: Never
        priority: 1000
        terminationGracePeriodSeconds: 2
        tolerations:
        - operator: Exists
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: app2
  spec:
    selector:
      matchLabels:
        app: app2
    template:
      metadata:
        labels:
          app: app2
      spec:
        containers:
        - image: pause
          name: main
          resources:
            requests:
              cpu: "3"
              memory: 1Gi
podStartTime: 5s
replicas: 3
seed: 38212
settings:
  leases:
    duration: 50s
    pollInterval: 5s
timeline:
- at: 2s
  optional: true
  scale:
    kind: Deployment
    name: app*
    replicas: 7
- afterWrites: 6
  at: 12s
  crash:
    for: 0s
    replica: all
  optional: true
volumeTime: 1m
watchDelay: 0s
