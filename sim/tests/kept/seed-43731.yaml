aws:
  fleetTime: 25s
  forgetsAfter: 1h
  listingDelay: 20s
  profileDelay: 8s
  repeatedFleet: Empty
  shutdownTime: 30s
  spotChoice: Cheapest
  templateDelay: 8s
bindDelay: 500ms
description: A template that EC2 did not know yet is kept, however long the answer that says so takes.
detachTime: 2s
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
    capacityReservationSelectorTerms:
    - tags:
        karpenter.sh/discovery: sandbox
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
          - reserved
          - spot
          - on-demand
        - key: topology.kubernetes.io/zone
          operator: In
          values:
          - us-east-1b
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
        affinity:
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
            - labelSelector:
                matchLabels:
                  app: app1
              topologyKey: kubernetes.io/hostname
        containers:
        - image: pause
          name: main
          resources:
            requests:
              cpu: 700m
              memory: 3Gi
        nodeSelector:
          karpenter.sh/capacity-type: on-demand
podStartTime: 5s
podStopTime: 1s
seed: 43731
settings:
  claim:
    initializationTimeout: 4m
    notReadyGrace: 1m
    registrationTimeout: 4m
timeline:
- at: 2m43s
  optional: true
  patch:
    kind: NodePool
    name: pool*
    with:
      spec:
        template:
          metadata:
            labels:
              release: "283"
- at: 8m12s
  optional: true
  scale:
    kind: Deployment
    name: app*
    replicas: 3
volumeTime: 1m
