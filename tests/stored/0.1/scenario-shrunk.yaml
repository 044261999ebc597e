description: "Shrunk from seed 7172. no-global-wait: the Node of pool0-8fkj9 has not been registered for 60 s"
duration: 6m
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
        - key: node.kubernetes.io/instance-type
          operator: In
          values:
          - r5.xlarge
          - g5.xlarge
          - c5.large
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: app0
  spec:
    replicas: 3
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
              cpu: 700m
              memory: 1Gi
seed: 7172
timeline:
- at: 2m58s
  optional: true
  scale:
    kind: Deployment
    name: app*
    replicas: 7
- afterWrites: 9
  at: 2m58s
  staleWatch:
    for: 1m
    kind: Node
- at: 3m18s
  fault:
    for: 5m
    kind: LostReply
watchDelay: 4s
