# The daemons of base.yaml fill all four pod slots of a t3.nano or t3.micro, so this tiny pod needs a t3.small.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: team}
spec:
  limits: {cpu: 100, memory: 100Gi}
  disruption: {consolidationPolicy: WhenEmptyOrUnderutilized, consolidateAfter: 5m}
  template:
    metadata: {labels: {owner: team}}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      taints: [{key: team, value: blue, effect: NoExecute}]
      requirements:
        - {key: karpenter.k8s.aws/instance-family, operator: In, values: [t3]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1a, us-east-1b]}
---
apiVersion: v1
kind: Pod
metadata: {name: web, namespace: default, labels: {app: web}}
spec:
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: owner, operator: In, values: [team]}]}]
  tolerations: [{key: team, value: blue, effect: NoExecute}]
  containers: [{name: main, image: pause, resources: {requests: {cpu: 50m, memory: 50Mi}}}]
