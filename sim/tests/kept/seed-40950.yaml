aws:
  fleetTime: 25s
  forgetsAfter: 1h
  listingDelay: 5s
  profileDelay: 8s
  repeatedFleet: Whole
  shutdownTime: 2s
  spotChoice: Any
  templateDelay: 2s
bindDelay: 500ms
bootTime: 10s
description: An instance whose claim was given up during its launch is not ended under a pod that is still stopping.
detachTime: 90s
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
          - spot
          - on-demand
        - key: node.kubernetes.io/instance-type
          operator: In
          values:
          - c5.xlarge
          - m6g.large
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: app1
  spec:
    replicas: 2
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
              cpu: "3"
              memory: 3Gi
        tolerations:
        - operator: Exists
podStartTime: 30s
seed: 40950
timeline:
- at: 49s
  optional: true
  scale:
    kind: Deployment
    name: app*
    replicas: 1
volumeTime: 1m
