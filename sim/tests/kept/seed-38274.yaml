aws:
  fleetTime: 25s
  forgetsAfter: 3m
  listingDelay: 5s
  profileDelay: 8s
  repeatedFleet: Whole
  shutdownTime: 30s
  spotChoice: Cheapest
bindDelay: 500ms
bootTime: 10s
description: While CreateFleet is slow, a pod that reaches its node before the claim knows of it is not counted as waiting.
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
    name: other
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
          name: other
        requirements:
        - key: karpenter.sh/capacity-type
          operator: In
          values:
          - reserved
          - on-demand
        - key: node.kubernetes.io/instance-type
          operator: In
          values:
          - m5.large
          - r5.xlarge
          - m6g.large
          - c5.xlarge
          - c5.4xlarge
          - c5.large
          - g5.xlarge
          - m5.2xlarge
          - m6g.xlarge
        - key: topology.kubernetes.io/zone
          operator: In
          values:
          - us-east-1a
          - us-east-1c
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: app0
  spec:
    selector:
      matchLabels:
        app: app0
    template:
      metadata:
        labels:
          app: app0
      spec:
        containers:
        - image: pause
          name: main
          resources:
            requests:
              cpu: 1500m
              memory: 1Gi
        terminationGracePeriodSeconds: 90
        tolerations:
        - operator: Exists
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata:
    name: disk
  provisioner: rancher.io/local-path
  volumeBindingMode: WaitForFirstConsumer
- apiVersion: apps/v1
  kind: StatefulSet
  metadata:
    name: db
  spec:
    selector:
      matchLabels:
        app: db
    serviceName: db
    template:
      metadata:
        labels:
          app: db
      spec:
        containers:
        - image: pause
          name: main
          resources:
            requests:
              cpu: "3"
              memory: 256Mi
        terminationGracePeriodSeconds: 2
        tolerations:
        - key: special
          operator: Exists
    volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes:
        - ReadWriteOnce
        resources:
          requests:
            storage: 1Gi
        storageClassName: disk
podStartTime: 5s
podStopTime: 1s
seed: 38274
timeline: []
volumeTime: 5s
